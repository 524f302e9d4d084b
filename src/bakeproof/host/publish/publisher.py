"""The order of publishing. Every refusal comes before the first write, and `TAG` moves last."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bakeproof.contract.model import Contract
from bakeproof.core.errors import BakeproofError
from bakeproof.host.docker.client import Docker
from bakeproof.host.publish.candidate import Candidate, check_again
from bakeproof.host.publish.destination import Destination
from bakeproof.host.publish.login import Login, stored_login
from bakeproof.host.publish.receipt import Receipt
from bakeproof.host.publish.release import make_release, plan_release, refuse_lost_platforms
from bakeproof.host.publish.repository import Repository
from bakeproof.host.publish.stage import Staged, find_staged, stage


@dataclass
class Publisher:
    docker: Docker
    # Used in place of what `docker login` stored.
    login: Login | None = None
    contract: Contract | None = None
    insecure: bool = False
    allow_fewer_architectures: bool = False
    dry_run: bool = False
    compression: str = "gzip"
    _repositories: dict[str, Repository] = field(default_factory=dict, init=False)

    def publish(self, candidates: Sequence[Candidate]) -> Receipt:
        self._guard_tags(candidates)
        return self._release(self.stage(candidates).staged)

    def stage(self, candidates: Sequence[Candidate]) -> Receipt:
        self._guard_login(candidates)
        # Asking the registry first reports a wrong password before the minutes of checking.
        staged = [
            find_staged(self._repository(one.destination), one, self.compression)
            for one in candidates
        ]
        for candidate in candidates:
            check_again(self.docker, candidate, self.contract)
        if not self.dry_run:
            staged = [self._stage(candidate) for candidate in candidates]
        return Receipt(self.dry_run, staged, releases=())

    def join(self, staged: Sequence[Staged]) -> Receipt:
        chosen: dict[tuple[Destination, str], Staged] = {}
        for one in staged:
            if chosen.setdefault((one.destination, one.platform), one).digest != one.digest:
                raise BakeproofError(
                    f"two different {one.platform} images are staged for {one.destination}",
                    fix="give one receipt for each architecture",
                )
        self._guard_tags(list(chosen.values()))
        return self._release(list(chosen.values()))

    def _stage(self, candidate: Candidate) -> Staged:
        destination = candidate.destination
        return stage(
            self.docker,
            self._repository(destination),
            self._login(destination),
            candidate,
            self.compression,
        )

    def _release(self, staged: Sequence[Staged]) -> Receipt:
        plans = [
            plan_release(
                self._repository(destination),
                destination,
                [one for one in staged if one.destination == destination],
            )
            for destination in dict.fromkeys(one.destination for one in staged)
        ]
        for release, index in plans:
            if index and not self.dry_run:
                make_release(self._repository(release.destination), release, index)
        return Receipt(self.dry_run, staged, [release for release, _ in plans])

    def _guard_login(self, images: Sequence[Candidate | Staged]) -> None:
        hosts = sorted({one.destination.host for one in images})
        if self.login and len(hosts) > 1:
            raise BakeproofError(
                f"one password would go to several registries: {', '.join(hosts)}",
                fix="publish to one at a time, or use `docker login` for each",
            )

    def _guard_tags(self, images: Sequence[Candidate | Staged]) -> None:
        self._guard_login(images)
        if self.allow_fewer_architectures:
            return
        for destination in dict.fromkeys(one.destination for one in images):
            platforms = [one.platform for one in images if one.destination == destination]
            refuse_lost_platforms(self._repository(destination), destination, platforms)

    def _login(self, destination: Destination) -> Login | None:
        return self.login or stored_login(self.docker, destination.host)

    def _repository(self, destination: Destination) -> Repository:
        name = destination.repository
        if name not in self._repositories:
            login = self._login(destination)
            self._repositories[name] = Repository(destination, login, self.insecure)
        return self._repositories[name]
