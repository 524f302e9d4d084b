"""The gate's check that the patched copy is the one that runs."""

import shutil

import pytest

from bakeproof.check.image.subject import Subject
from bakeproof.check.rules.patched_copy import check_start
from bakeproof.check.rules.patches import check_patches
from bakeproof.core.rootfs import Root
from bakeproof.pyenv.environment import PythonEnv
from support.dists import fake_python, install, write_files
from support.patches import FILES, FIXED_CORE, run_patch


@pytest.fixture
def judge(project):
    """Of an image with an unpatched copy in /src, and a patched one in /same."""
    folder = project.folder / "root"
    site = fake_python(folder)
    install(site, "demo", "1.0", FILES)
    project.add("001_total.patch", {"demo/core.py": FIXED_CORE})
    assert run_patch("apply", "--patches", project.patches, "--root", folder).returncode == 0
    write_files(folder / "src", FILES | {"serve.py": "#!/usr/bin/env python3\n"})
    (folder / "src/serve.py").chmod(0o755)
    shutil.copytree(site / "demo", folder / "same/demo")
    write_files(folder / "above/demo", FILES)

    def run(command="", workdir="/", **env):
        root, env = Root(folder), {"PATH": "/usr/local/bin", **env}
        python = PythonEnv.discover(root, env)
        subject = Subject(root, env, python, entrypoint=tuple(command.split()), workdir=workdir)
        findings = [*check_patches(subject, None), *check_start(subject)]
        return [(finding.severity.value, finding.path) for finding in findings]

    return run


@pytest.mark.parametrize(
    ("case", "severity"),
    [
        ({"PYTHONPATH": "/src"}, "error"),
        ({"command": "python3 -m demo.serve", "workdir": "/src"}, "error"),
        ({"command": "env A=1 python3 -W ignore -um demo", "workdir": "/src"}, "error"),
        ({"command": "python3 /src/serve.py"}, "error"),
        ({"command": "/src/serve.py"}, "error"),
        ({"workdir": "/src"}, "warning"),
        ({"command": "python3 -P -m demo", "workdir": "/src"}, "warning"),
        ({"command": "python3 -m demo", "workdir": "/src", "PYTHONSAFEPATH": "1"}, None),
        ({"command": "python3 -m demo", "workdir": "/same", "PYTHONPATH": "/same"}, None),
        ({"command": "python3 -m demo", "workdir": "/above"}, None),
    ],
)
def test_another_copy_that_comes_first(judge, case, severity):
    assert judge(**case) == ([(severity, "/src/demo/core.py")] if severity else [])
