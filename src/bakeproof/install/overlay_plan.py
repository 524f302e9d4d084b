"""Writes the inputs of the overlay's two install steps, each with no more than it needs.

    python -m bakeproof.install.overlay_plan OUTPUT CONTRACT REQUIREMENTS [LOCK]

So a router bump or a new waiver leaves the connectors' layer in the cache. The steps read no
contract themselves, so a change to the contract's model leaves it there too.
"""

import json
import sys
from pathlib import Path

from packaging.utils import canonicalize_name

from bakeproof.contract.reader import load_contract
from bakeproof.core.errors import exit_status_of
from bakeproof.install.lockfile import read_lock, read_requirements

_ROUTER = "vllm-router"


def write_plan(output: Path, contract: Path, requirements: Path, lock: Path | None = None) -> None:
    rules = [
        {"match": rule.match, "add": rule.add, "optional": rule.optional}
        for rule in load_contract(contract).relinks
    ]
    wanted = read_requirements(requirements)
    pins = read_lock(lock) if lock else []
    connectors = [r for r in wanted if canonicalize_name(r.name) != _ROUTER]
    steps = {
        "connectors": (connectors, [pin for pin in pins if pin.name != _ROUTER], rules),
        "router": ([r for r in wanted if r not in connectors], pins, []),
    }
    for step, (step_wanted, step_pins, step_rules) in steps.items():
        folder = output / step
        folder.mkdir(parents=True)
        (folder / "requirements.txt").write_text("".join(f"{r}\n" for r in step_wanted))
        (folder / "lock").write_text("".join(pin.render() for pin in step_pins))
        (folder / "relink.json").write_text(json.dumps(step_rules))


if __name__ == "__main__":
    sys.exit(exit_status_of(lambda: write_plan(*map(Path, sys.argv[1:]))))
