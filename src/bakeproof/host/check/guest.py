"""Takes bakeproof into a container of the image, so that gigabytes need not be copied out."""

from bakeproof.check import guest
from bakeproof.check.report.model import Report
from bakeproof.contract.model import Contract
from bakeproof.core.errors import BakeproofError
from bakeproof.host.docker.client import Docker
from bakeproof.host.docker.own_source import source_archive
from bakeproof.host.docker.scratch_container import archive_of, copy_into, scratch_container

_STARTED = "bakeproof-started"
# An old, trimmed or broken Python fails before the mark, and the check is then made from outside.
_BOOT = f"""
import sys
assert sys.version_info >= (3, 10)
sys.path.insert(0, {guest.FOLDER!r})
import fcntl, resource, socket, tempfile
from bakeproof.check import guest
tempfile.TemporaryFile().close()
print({_STARTED!r}, flush=True)
guest.main()
"""


def check_inside(docker: Docker, image_id: str, job: guest.Job) -> tuple[Report, Contract] | None:
    """None if the image has no Python that can run bakeproof."""
    archive = archive_of({f"{guest.FOLDER}/job.json": guest.dump_job(job).encode()})
    argv = (job.options.python or "python3", "-I", "-S", "-B", "-c", _BOOT)
    flags = ("--user=0:0", "--workdir=/", "--env=TMPDIR=/tmp")
    with scratch_container(docker, image_id, argv, flags) as container:
        copy_into(docker, container, source_archive(guest.FOLDER))
        copy_into(docker, container, archive)
        result = docker.run("start", "--attach", container, check=False)
    if _STARTED not in result.stdout:
        return None
    _, mark, reply = result.stdout.rpartition(guest.REPLY_MARK + "{")
    if not mark:
        last_words = "\n".join(result.stderr.strip().splitlines()[-20:])
        raise BakeproofError(
            f"the check's container ended with status {result.returncode}\n{last_words}".strip(),
            fix="status 137 means too little memory; --static checks the image from outside",
        )
    return guest.parse_reply("{" + reply)
