"""What the build's dry runs showed of a device's first start. The gate puts it in the report."""

import json
import string
from dataclasses import asdict, dataclass

from bakeproof.core.rootfs import Root
from bakeproof.prebuilt.flashinfer_jit_cache import stamp_of
from bakeproof.pyenv.environment import PythonEnv

FOLDER = "/opt/prebuilt"
# Below FOLDER. It holds one file for each device, by its name.
RECORDS = "records"


@dataclass(frozen=True)
class StartRecord:
    stamp: str  # of the FlashInfer that the modules were compiled from
    modules: tuple[str, ...]  # FlashInfer's, which the image holds
    compilers: tuple[str, ...]  # those that still run in a new container
    hosts: tuple[str, ...]
    models: tuple[str, ...] = ()  # those that the image was warmed for
    unseen_after: tuple[str, ...] = ()  # what the stand-ins lack, if the dry run ended there

    def dump(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    @classmethod
    def parse(cls, text: str) -> "StartRecord":
        """Raises ValueError, LookupError or TypeError."""
        row = json.loads(text)
        lists = ("modules", "compilers", "hosts", "models")
        values = [*(row[name] for name in lists), row.get("unseen_after", ())]
        return cls(str(row["stamp"]), *(tuple(map(str, value)) for value in values))


def modules_held(root: Root, stamp: str, capability: int) -> tuple[str, ...]:
    """FlashInfer's, for a GPU. An architecture's folder may end in a letter, as 90a does."""
    top = f"{FOLDER}/flashinfer/{stamp}"
    own = (one for one in root.listdir(top) if one.rstrip(string.ascii_letters) == str(capability))
    return tuple(sorted({module for one in own for module in root.listdir(f"{top}/{one}")}))


def flashinfer_stamp(python: PythonEnv) -> str:
    """Empty where FlashInfer would take none of our modules."""
    flashinfer, ffi = map(python.distribution, ("flashinfer-python", "apache-tvm-ffi"))
    if flashinfer is None or ffi is None or python.distribution("flashinfer-jit-cache"):
        return ""
    return stamp_of(flashinfer.read("RECORD"), ffi.version)
