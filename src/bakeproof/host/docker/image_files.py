"""Reads single files out of an image of any architecture, without starting or unpacking it."""

import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bakeproof.core.errors import BakeproofError
from bakeproof.host.docker.client import Docker
from bakeproof.host.docker.scratch_container import scratch_container

_LARGEST_FILE = 64 * 2**20


@dataclass(frozen=True)
class ImageFiles:
    docker: Docker
    container: str

    def read(self, path: str) -> bytes | None:
        """The content of a regular file, or None if the image has none there."""
        command = ("cp", "--follow-link", f"{self.container}:{path}", "-")
        with self.docker.popen(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as copy:
            assert copy.stdout and copy.stderr
            try:
                with tarfile.open(fileobj=copy.stdout, mode="r|") as archive:
                    member = archive.next()
                    file = archive.extractfile(member) if member and member.isfile() else None
                    return file.read(_LARGEST_FILE) if file else None
            except tarfile.ReadError:
                reason = copy.stderr.read().decode(errors="replace").strip()
                absent = ("could not find the file", "no such container:path", "not a directory")
                if any(words in reason.lower() for words in absent):
                    return None
                raise BakeproofError(f"can't read {path} from the image: {reason}") from None
            finally:
                copy.kill()


@contextmanager
def image_files(docker: Docker, image_id: str) -> Iterator[ImageFiles]:
    # Docker wants a command even for a container that never starts.
    with scratch_container(docker, image_id, ["/never-run"]) as identifier:
        yield ImageFiles(docker, identifier)
