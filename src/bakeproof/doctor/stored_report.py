"""What the gate found that this image can do, from the report that the build stored in it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from bakeproof.core.rootfs import Root
from bakeproof.core.support import DeviceSupport, Feature, FeatureStatus
from bakeproof.doctor.result import Result, Topic
from bakeproof.doctor.settings_file import Unusable, read_json
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.pyenv.fingerprint import fingerprint


@dataclass(frozen=True)
class StoredReport:
    devices: tuple[DeviceSupport, ...] = ()
    features: Mapping[str, Feature] = field(default_factory=dict)
    # Why a table is empty, if it is.
    absence: str = "the image's report doesn't list them"
    # An image that is derived from a checked one inherits its report.
    is_stale: bool = False

    def members(self, group: str) -> list[str]:
        """The names that one of vLLM's registries holds."""
        parts = (name.partition(":") for name in self.features)
        return [member for prefix, _, member in parts if prefix == group and member]

    @property
    def lists_plugins(self) -> bool:
        """Whether what vLLM's plugins register is in the table."""
        plugins = self.features.get("plugins")
        return plugins is None or plugins.status is FeatureStatus.WORKS

    def fault(self, topic: Topic, outcome: str, message: str, hint: str) -> Result:
        """An error, unless the packages have changed since the report was made."""
        if self.is_stale:
            message += "; but packages have changed since the image's report was made"
            return topic.warning(outcome, message, hint)
        return topic.error(outcome, message, hint)


def read_stored_report(path: str, env: Mapping[str, str]) -> StoredReport:
    if not os.path.lexists(path):
        return StoredReport(absence="this image holds no report")
    try:
        document = read_json(path)
        devices = tuple(map(DeviceSupport.from_json, document.get("devices", ())))
        features = map(Feature.from_json, document.get("features", ()))
        by_name = {feature.name: feature for feature in features}
    except Unusable as error:
        return StoredReport(absence=f"the image's {error}")
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        return StoredReport(absence="the image's report is damaged")
    is_stale = False
    if checked := document.get("fingerprint"):
        python = PythonEnv.discover(Root("/"), env)
        is_stale = python is None or fingerprint(python) != checked
    return StoredReport(devices, by_name, is_stale=is_stale)
