"""What a build must leave in the image, and what it must not."""

import json

import pytest

from bakeproof.core.image_paths import REPORT_PATH
from bakeproof.profiles.accelerators import known_drivers
from bakeproof.smoke.container import Container

# The loader names a library first in its message only when it can't find that very one.
_WHICH_ARE_FOUND = """
import ctypes, sys
for name in sys.argv[1:]:
    try:
        ctypes.CDLL(name)
    except OSError as error:
        if str(error).startswith(name + ": cannot open"):
            continue
    print(name)
"""


@pytest.fixture
def target(image: Container) -> str:
    if "bakeproof.target" not in image.labels:
        pytest.skip("bakeproof didn't build this image")
    return image.labels["bakeproof.target"]


@pytest.mark.usefixtures("target")
def test_the_gates_report_is_kept_and_has_no_error(image: Container) -> None:
    file = image.host.file(REPORT_PATH)
    assert file.is_file, f"{file.path} is missing"
    findings = json.loads(file.content_string)["findings"]
    errors = [one["message"] for one in findings if one["severity"] == "error"]
    assert not errors, f"the report holds errors: {errors}"


def test_no_driver_is_shipped(image: Container) -> None:
    drivers = {driver.names[0] for driver in known_drivers() if not driver.optional}
    drivers.update(image.contract.get("host", {}).get("libraries", ()))
    found = image.python(_WHICH_ARE_FOUND, *sorted(drivers)).split()
    assert not found, f"the loader finds {', '.join(found)}, which would hide the host's driver"


def test_no_build_tool_is_in_site_packages(image: Container, target: str) -> None:
    # Someone else's base may have brought the other two.
    tools = {"bakeproof"} if target == "custom" else {"bakeproof", "patchelf", "uv"}
    left = sorted(tools.intersection(image.distributions))
    assert not left, f"the build left {', '.join(left)} in site-packages"
