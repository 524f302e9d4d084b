"""Every patch's proof shows its bug without the patch, and passes in the real image."""

import json

import pytest

from bakeproof.patch.series import load_series
from support.cli import REPOSITORY, bakeproof


@pytest.mark.parametrize(
    ("target", "folders"),
    [
        ("cuda", ["lm-format-enforcer", "lmcache", "vllm"]),
        ("cann-rehearsal", ["lm-format-enforcer", "vllm"]),
    ],
)
def test_all_proofs_hold(built_image, target, folders):
    result = bakeproof("patch", "prove", built_image(target), "--format=json")
    assert result.stdout, result.stderr
    proofs = json.loads(result.stdout)["proofs"]
    unproved = [proof for proof in proofs if proof["result"] not in ("proved", "not-needed")]
    assert not unproved, json.dumps(unproved, indent=2).replace("\\n", "\n")
    assert result.returncode == 0

    expected = [name for name in folders for _ in load_series(REPOSITORY / "patches" / name)]
    assert [proof["distribution"] for proof in proofs] == expected
