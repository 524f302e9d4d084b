"""What a new container still compiles or downloads on each GPU, by the records of its build."""

from bakeproof.check.image.subject import Subject
from bakeproof.core.image_text import read_text
from bakeproof.core.support import FirstStart
from bakeproof.prebuilt.record import FOLDER, RECORDS, StartRecord, flashinfer_stamp, modules_held
from bakeproof.profiles.devices import find_device

_FLASHINFER = "flashinfer"


def first_start(subject: Subject, device: str) -> FirstStart | None:
    """None for an image that wasn't built to hold kernels. Raises ValueError for a bad record."""
    if subject.python is None or not subject.root.exists(FOLDER):
        return None
    stamp = flashinfer_stamp(subject.python)
    path = f"{FOLDER}/{RECORDS}/{device}.json"
    if not subject.root.exists(path):
        held = modules_held(subject.root, stamp, find_device(device).capability)
        return FirstStart(False, held, compiles=(_FLASHINFER,) if stamp and not held else ())
    try:
        record = StartRecord.parse(read_text(subject.root, path))
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"{path} is damaged") from None
    modules, compilers = record.modules, set(record.compilers)
    if record.stamp != stamp:
        # FlashInfer was patched or replaced since, and takes none of them.
        modules = ()
        compilers.update([_FLASHINFER] if stamp else [])
    compiles = tuple(sorted(compilers))
    return FirstStart(True, modules, compiles, record.hosts, record.models, record.unseen_after)
