"""The processor time from a new container's `vllm serve` to its first answer, on simulated H100s.

python benchmarks/first_answer.py IMAGE MODEL
"""

import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from in_container import INSIDE, h100_plan, processor_seconds, run_inside
from models import MODELS

from bakeproof.dryrun import runner
from bakeproof.dryrun.client import CHAT, Client
from bakeproof.dryrun.generated_model import write_model
from bakeproof.dryrun.replies import check_completion
from bakeproof.dryrun.requests import TEXT_REQUESTS
from bakeproof.run.traced import write_hook
from bakeproof.standins.choice import set_up
from bakeproof.standins.hook import events

if TYPE_CHECKING:
    from bakeproof.host.docker.client import Docker

GRAPHS = "torch.compile"
_PORT = 8000
_PATIENCE_SECONDS = 3600
_CHAT = {"messages": [{"role": "user", "content": "Say something."}], "max_tokens": 4}


@dataclass(frozen=True)
class FirstAnswer:
    core_seconds: float
    compilers: list[str]  # one for each time that one ran

    @property
    def graphs(self) -> int:
        return self.compilers.count(GRAPHS)

    @property
    def kernels(self) -> Counter[str]:
        return Counter(name for name in self.compilers if name != GRAPHS)

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} of {name}" for name, count in self.kernels.items()) or "none"


def first_answer(image: str, model: str, docker: "Docker | None" = None) -> FirstAnswer:
    return FirstAnswer(**run_inside(image, __file__, model, docker=docker))


def _measure(name: str, folder: Path) -> FirstAnswer:
    write_model(folder / "model", **MODELS[name].config)
    write_hook(folder / "hook")
    plan = replace(h100_plan(), model=str(folder / "model"), flags=MODELS[name].flags)
    env, client = runner.server_env(plan, set_up(plan, folder / "standins"), folder), Client(_PORT)
    # vLLM's own limit is too short for the baseline's compiles on two cores.
    env["VLLM_ENGINE_READY_TIMEOUT_S"] = str(_PATIENCE_SECONDS)
    before = processor_seconds()
    with runner.started(runner.serve_command(plan, _PORT), env, folder / "serve") as server:
        if not server.wait_until(client.is_ready, server.limit(_PATIENCE_SECONDS)):
            raise SystemExit(server.observe().output)
        check_completion(client.send(CHAT, _CHAT | dict(TEXT_REQUESTS["sampled"])))
        seconds = processor_seconds() - before
        compiled = (event for event in server.trace.events() if event.kind == events.COMPILED)
        return FirstAnswer(seconds, [event.text.split()[0] for event in compiled])


if __name__ == "__main__":
    if sys.argv[1] == INSIDE:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(vars(_measure(sys.argv[2], Path(scratch)))))
    else:
        print(first_answer(*sys.argv[1:]))
