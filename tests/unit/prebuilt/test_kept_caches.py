"""The caches that a server fills from the image, and what one build keeps for the next."""

import shutil
from dataclasses import replace

import pytest

from bakeproof.dryrun.deployments import Deployment
from bakeproof.dryrun.generated_model import write_model
from bakeproof.install.warm import build_cache
from bakeproof.install.warm.copied_caches import move_copied_caches
from bakeproof.prebuilt import bakeproof_copied_caches
from bakeproof.pyenv.record import update_record
from support.dists import Venv, install, write_files

ENTRY = "0.1/linux-x86_64/kernels/abc"
KERNEL = {f"{ENTRY}/executable.so": "code", f"{ENTRY}/params.pkl": "shapes"}


@pytest.fixture
def image(tmp_path, monkeypatch):
    """An environment with TileLang, warmed by a run that compiled one kernel and tuned another."""
    venv = Venv(tmp_path / "venv")
    venv.record = install(venv.site, "tilelang", "0.1", {"tilelang/__init__.py": ""}) / "RECORD"
    shutil.copy(bakeproof_copied_caches.__file__, venv.site)
    tuned = {"0.1/linux-x86_64/autotuner/def/best_config.json": "timings"}
    write_files(tmp_path / "warming", KERNEL | tuned)
    monkeypatch.setenv("TILELANG_CACHE_DIR", str(tmp_path / "warming"))
    move_copied_caches(venv.discover(), venv.prefix)
    return venv


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_text() for file in files}


def cache_after(image, module, cache):
    result = image.run(f"""
        import os, pathlib, bakeproof_copied_caches as caches
        os.environ["TILELANG_CACHE_DIR"] = {str(cache)!r}
        caches.FOLDER = pathlib.Path("copied")
        caches.install()
        import {module}
    """)
    assert result.returncode == 0, result.stderr
    return contents(cache)


def test_a_cache_gets_the_kernels_and_no_timings_when_its_package_is_imported(image, tmp_path):
    assert cache_after(image, "json", tmp_path / "cache") == {}
    assert cache_after(image, "tilelang", tmp_path / "cache") == KERNEL


def test_an_entry_of_the_user_s_own_is_never_mixed_with_ours(image, tmp_path):
    write_files(tmp_path / "cache", own := {f"{ENTRY}/params.pkl": "other shapes"})
    assert cache_after(image, "tilelang", tmp_path / "cache") == own


def test_a_patched_compiler_gets_none(image, tmp_path):
    (source := image.site / "tilelang/__init__.py").write_text("# patched")
    update_record(image.record, [source])
    assert cache_after(image, "tilelang", tmp_path / "cache") == {}


def test_a_cache_that_can_t_be_made_doesn_t_stop_the_import(image, tmp_path):
    (tmp_path / "file").touch()
    assert cache_after(image, "tilelang", tmp_path / "file/cache") == {}


def test_a_later_build_starts_with_what_earlier_ones_finished(tmp_path):
    cache = tmp_path / "cache"
    with build_cache.adding_to(cache, [tmp_path / "first"]) as new:
        write_files(new, {"triton/a/a.cubin": "a"})
    with pytest.raises(KeyboardInterrupt), build_cache.adding_to(cache, []) as new:
        write_files(new, {"triton/b/b.cubin": "half"})
        raise KeyboardInterrupt
    with build_cache.adding_to(cache, [tmp_path / "later"]) as new:
        assert contents(tmp_path / "later") == contents(tmp_path / "first") != {}
        write_files(new, {"triton/c/c.cubin": "c"})
    assert contents(tmp_path / "later") == {"triton/a/a.cubin": "a", "triton/c/c.cubin": "c"}


def test_only_a_patch_outside_the_compilers_keeps_a_deployment_s_folder(image, tmp_path):
    def folder(deployment, device="h100"):
        return build_cache.folder_for(tmp_path, image.discover(), device, deployment)

    def patch(name, record):
        (image.site / name).write_text("# patched")
        update_record(record, [image.site / name])

    vllm = install(image.site, "vllm", "1.0", {"vllm/__init__.py": ""}) / "RECORD"
    write_model(tmp_path / "small")
    write_model(tmp_path / "wide", hidden_size=4096)
    chat = Deployment("chat", tmp_path / "small")
    first = folder(chat)
    patch("vllm/__init__.py", vllm)
    assert folder(chat) == first

    changes = ({"folder": tmp_path / "wide"}, {"flags": ("-tp=2",)}, {"env": {"A": "1"}})
    folders = [first, folder(chat, "b200"), *(folder(replace(chat, **one)) for one in changes)]
    patch("tilelang/__init__.py", image.record)
    folders.append(folder(chat))
    install(image.site, "triton", "4.0")
    folders.append(folder(chat))
    assert len(set(folders)) == len(folders)
