"""`patch status` on real vLLM releases. Each expected answer comes from reading that release."""

import json

import pytest

from support.cli import bakeproof

# Number: the answer, then the proof's outcome without the patch and with it.
NEEDED = ("applies", "shows-bug", "passes")
EXPECTED = {
    "0.35.0": {
        # _get_open_port still starts from VLLM_PORT each time, and closes its probe.
        "001": NEEDED,
        # MessageQueue binds port 0, and no longer imports get_open_port.
        "002": ("not-needed", "passes", None),
        # Each tensor of a tuple is still filled whole.
        "003": NEEDED,
        # Only the parser's call is retried.
        "004": NEEDED,
        # The model-info cache is read from one folder, and init_worker freezes nothing.
        "005": NEEDED,
        "006": NEEDED,
    },
    "0.26.0": {
        "001": NEEDED,
        # MessageQueue calls get_open_port, and binds six lines later.
        "002": NEEDED,
        # Tuples are filled whole, by _fill_state_tensor, which neither 0.23 nor 0.34 has.
        "003": ("conflicts", "shows-bug", None),
        # config.py retries no read of config.json, and the tokenizer registry's imports differ.
        "004": ("conflicts", "shows-bug", None),
        "005": NEEDED,
        "006": NEEDED,
    },
}


@pytest.mark.parametrize("version", EXPECTED)
def test_status(built_image, version):
    image = built_image("cuda")
    result = bakeproof(
        "patch", "status", f"--version={version}", f"--image={image}", "--format=json"
    )
    assert result.stdout, result.stderr
    patches = json.loads(result.stdout)["patches"]
    answers = {
        patch["patch"][:3]: (
            patch["status"],
            *(patch[side] and patch[side]["outcome"] for side in ("without", "with")),
        )
        for patch in patches
    }
    assert answers == EXPECTED[version], [patch["evidence"] for patch in patches]
    conflicts = [patch["conflict"] for patch in patches if patch["status"] == "conflicts"]
    assert all(conflict["hunk"].startswith("@@ -") for conflict in conflicts)
    assert result.returncode == bool(conflicts)
