"""The rows of a report that say what an image can do. The gate writes them; doctor reads them."""

import enum
from dataclasses import dataclass, field
from typing import Any


class DeviceStatus(str, enum.Enum):
    SUPPORTED = "supported"
    LIMITED = "limited"  # only libraries that serving does without lack code for it
    UNSUPPORTED = "unsupported"
    NOT_CHECKED = "not checked"


class FeatureStatus(str, enum.Enum):
    WORKS = "works"
    BROKEN = "broken"
    ABSENT = "absent"
    NOT_CHECKED = "not checked"


@dataclass(frozen=True)
class DeviceSupport:
    name: str
    status: DeviceStatus
    reason: str = ""
    capability: int = 0
    # Where all that it lacks is a driver newer than the image states: that driver's CUDA version.
    needs_cuda: str = ""

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "status": self.status.value}

    @classmethod
    def from_json(cls, row: Any) -> "DeviceSupport":
        return cls(
            str(row["name"]),
            DeviceStatus(row["status"]),
            str(row["reason"]),
            int(row.get("capability", 0)),
            str(row.get("needs_cuda", "")),
        )


@dataclass(frozen=True)
class Feature:
    name: str  # such as "audio" or "connector:NixlConnector"
    status: FeatureStatus
    reason: str = ""
    # What ties findings to it, and isn't stored: its own files, and the whole of its error.
    files: tuple[str, ...] = field(default=(), compare=False)
    evidence: str = field(default="", compare=False)

    @property
    def group(self) -> str:
        return self.name.partition(":")[0]

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "status": self.status.value, "reason": self.reason}

    @classmethod
    def from_json(cls, row: Any) -> "Feature":
        return cls(str(row["name"]), FeatureStatus(row["status"]), str(row["reason"]))
