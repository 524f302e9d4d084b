"""Follows the manual: add a backend, then add a package to it and lock that."""

import re
import shutil

from support.cli import REPOSITORY, bakeproof
from support.dists import write_files
from support.images import run_in
from support.index import add_wheel, serve_index
from support.recipes import copy_recipes
from support.tiny_stack import PATCH, build_tiny_base

TAG = "bakeproof-test/backend:rocm"


def test_one_folder_and_one_target(docker, python_image, tmp_path):
    recipes = copy_recipes(tmp_path / "recipes")
    manual = (REPOSITORY / "docs/building.md").read_text()
    target = re.search(r"```hcl\n(.*?)```", manual, re.DOTALL)[1]
    target = target.replace("rocm/vllm:latest", build_tiny_base(docker, python_image))
    bake_file = recipes / "docker-bake.hcl"
    bake_file.write_text(bake_file.read_text() + target)
    shutil.rmtree(recipes / "patches")
    folder = recipes / "dockerfiles/rocm"
    write_files(recipes, {"patches/vllm/001_greeting.patch": PATCH})
    write_files(folder, {"contract.toml": 'extends = "../common.toml"', "requirements.txt": ""})
    env = {"IMAGE": TAG.partition(":")[0]}

    def run(*args):
        result = bakeproof(*args, cwd=recipes, env=env)
        assert result.returncode == 0, result.stderr

    run("build", "rocm")
    variable = "RAY_EXPERIMENTAL_NOSET_HIP_VISIBLE_DEVICES"
    assert run_in(docker, TAG, "printenv", variable).stdout == "1\n"

    add_wheel(tmp_path / "index", "extra", "1.0", {"extra.py": "print('locked')"})
    write_files(folder, {"requirements.txt": "extra", "rocm.in": "-r requirements.txt"})
    locked = 'LOCK = "rocm/rocm.lock", RAY_DEVICES = "HIP"'
    bake_file.write_text(bake_file.read_text().replace('RAY_DEVICES = "HIP"', locked))
    with serve_index(tmp_path / "index") as url:
        env |= {"PACKAGE_INDEX": url, "NETWORK": "host"}
        run("lock", "rocm")
        add_wheel(tmp_path / "index", "extra", "2.0", {"extra.py": "print('newer')"})
        run("build", "rocm")
    assert run_in(docker, TAG, "python", "-c", "import extra").stdout == "locked\n"
    assert url not in docker.run("history", "--no-trunc", TAG).stdout

    contract = 'extends = "../common.toml"\nrequire.imports = ["absent"]'
    write_files(folder, {"contract.toml": contract, "requirements.txt": ""})
    bake_file.write_text(bake_file.read_text().replace(locked, 'RAY_DEVICES = "HIP"'))
    failed = bakeproof("build", "rocm", cwd=recipes, env=env)
    assert failed.returncode == 1
    assert failed.stderr.endswith("rocm's contract is dockerfiles/rocm/contract.toml\n")
    docker.run("rmi", TAG)
