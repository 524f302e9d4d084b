"""Takes bakeproof into a container of the image, so that gigabytes need not be copied out."""

from bakeproof.check import guest
from bakeproof.check.report.model import Report
from bakeproof.contract.model import Contract
from bakeproof.core.errors import BakeproofError
from bakeproof.host.docker.bakeproof_container import Invocation, bakeproof_container
from bakeproof.host.docker.client import Docker
from bakeproof.host.docker.scratch_container import archive_of


def check_inside(docker: Docker, image_id: str, job: guest.Job) -> tuple[Report, Contract] | None:
    """None if the image has no Python that can run bakeproof."""
    archive = archive_of({f"{guest.FOLDER}/job.json": guest.dump_job(job).encode()})
    invocation = Invocation(guest.__name__, guest.FOLDER, python=job.options.python or "python3")
    flags = ("--user=0:0", "--workdir=/", "--env=TMPDIR=/tmp")
    with bakeproof_container(docker, image_id, invocation, [archive], flags) as container:
        result = container.run()
    if not result.started:
        return None
    _, mark, reply = result.stdout.rpartition(guest.REPLY_MARK + "{")
    if not mark:
        last_words = "\n".join(result.stderr.strip().splitlines()[-20:])
        raise BakeproofError(
            f"the check's container ended with status {result.returncode}\n{last_words}".strip(),
            fix="status 137 means too little memory; --static checks the image from outside",
        )
    return guest.parse_reply("{" + reply)
