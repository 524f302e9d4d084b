"""The bake targets and variables of the last release are still there."""

import json
import re

from support.released import TODAY, lost_keys


def bake(docker, tree, *args, env=None):
    command = ("buildx", "bake", "--progress=quiet", *args)
    return json.loads(docker.run(*command, cwd=tree.path, env=env).stdout)


def target_names(docker, tree):
    listing = bake(docker, tree, "--list=type=targets,format=json")
    return sorted({row["name"] for row in listing if not row["name"].startswith("_")})


def defaults(docker, tree):
    listing = bake(docker, tree, "--list=type=variables,format=json")
    # `bakeproof lock` writes BASE_DIGESTS, which the environment can't set.
    return {row["name"]: row.get("value") for row in listing if row["name"] != "BASE_DIGESTS"}


def test_every_target_and_group_is_there_with_its_labels(docker, release):
    names = target_names(docker, release)
    assert {"cuda", "cann", "cann-a3", "custom", "default"} <= set(names)
    old, new = (bake(docker, tree, "--print", *names) for tree in (release, TODAY))
    for name, target in old["target"].items():
        assert not lost_keys(target.get("labels", {}), new["target"][name].get("labels", {})), name
        assert bool(new["target"][name].get("tags")) == bool(target.get("tags")), name
    for name, group in old["group"].items():
        assert set(group["targets"]) <= set(new["group"][name]["targets"]), name


def test_every_variable_has_its_default_and_takes_effect(docker, release, monkeypatch):
    for variable in defaults(docker, release):
        monkeypatch.delenv(variable, raising=False)  # the host's own mirrors, for example
    old = defaults(docker, release)
    assert {"IMAGE", "BASE_IMAGE", "PATCHES"} <= set(old)
    assert old.items() - defaults(docker, TODAY).items() == set()

    names = target_names(docker, release)
    unset = bake(docker, TODAY, "--print", *names)
    values = {"PREBUILT_KERNELS": "true", "NETWORK": "none", "CA_BUNDLE": __file__}
    for variable in old:
        plan = bake(docker, TODAY, "--print", *names, env={variable: values.get(variable, "other")})
        assert plan != unset, variable


def test_a_backend_added_as_the_manual_said_still_fits(docker, release, tmp_path):
    (tmp_path / "rocm.hcl").write_text(release.example("building.md", "hcl"))
    files = ("-f", "docker-bake.hcl", "-f", "docker-bake.json", "-f", str(tmp_path / "rocm.hcl"))
    rocm = bake(docker, TODAY, *files, "--print", "rocm")["target"]["rocm"]
    dockerfile = (TODAY.path / rocm["dockerfile"]).read_text()
    declared = " ".join(re.findall(r"^ARG (.*)", dockerfile, re.MULTILINE))
    assert {*rocm["args"], "LOCK"} <= set(re.findall(r"\w+", declared))


def test_the_ci_matrix_has_the_same_keys_and_builds(docker, release):
    old, new = (json.loads(tree.bakeproof("ci", "matrix")) for tree in (release, TODAY))
    assert not lost_keys(old, new)
    assert set(old["targets"]) <= set(new["targets"])
