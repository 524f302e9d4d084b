"""The reader of device code, against NVIDIA's own."""

from support.cli import REPOSITORY
from support.serving import try_program


def test_it_agrees_with_cuobjdump_on_every_library(docker, built_image):
    options = [f"--volume={REPOSITORY / 'src'}:/src:ro", "--env=PYTHONPATH=/src"]
    result = try_program(docker, built_image("cuda"), "cuobjdump_agreement", options=options)
    assert result.returncode == 0, result.stderr
    *differences, agreed = result.stdout.splitlines()
    assert differences == []
    assert int(agreed) > 50
