"""Which prebuilt modules FlashInfer is offered, and what the report then says of a first start."""

import json
import shutil
from pathlib import Path

import pytest

from bakeproof.check.image.first_starts import first_start
from bakeproof.core.support import DeviceStatus, DeviceSupport
from bakeproof.install.warm.compile_kernels import keep_modules
from bakeproof.prebuilt import flashinfer_jit_cache
from bakeproof.prebuilt.record import StartRecord, flashinfer_stamp
from bakeproof.pyenv.record import update_record
from support.dists import Venv, fake_python, install, write_files
from support.gate import subject

SOURCE = "flashinfer/data/csrc/sampling.cu"
FLASHINFER = {
    "flashinfer/__init__.py": "",
    "flashinfer/version.py": "__version__ = '0.7.3'",
    "flashinfer/compilation_context.py": "class CompilationContext: TARGET_CUDA_ARCHS = set()",
    SOURCE: "// as released",
}
HOPPER, AMPERE, A10, L40S, T4 = (9, "0a"), (8, "0"), (8, "6"), (8, "9"), (7, "5")


def install_flashinfer(site):
    install(site, "apache-tvm-ffi", "0.1")
    return install(site, "flashinfer-python", "0.7.3", FLASHINFER) / "RECORD"


def patch(site, record, name):
    (site / name).write_text("# patched")
    update_record(record, [site / name])


@pytest.fixture
def image(tmp_path):
    """An environment, with a sampler that was built for Hopper and one for Ampere."""
    venv = Venv(tmp_path / "venv")
    venv.record = install_flashinfer(venv.site)
    shutil.copy(flashinfer_jit_cache.__file__, venv.site)
    built = (f".cache/flashinfer/0.7.3/{a}/cached_ops/sampling/sampling.so" for a in ("90a", "80"))
    write_files(tmp_path / "home", {name: name.split("/")[3] for name in built})
    keep_modules(tmp_path / "home", flashinfer_stamp(venv.discover()), venv.prefix)
    return venv


def offered(image, *gpus):
    """What each provider says that it is for and holds, and what the single folder holds."""
    result = image.run(f"""
        import json, pathlib, flashinfer_jit_cache as cache
        from flashinfer.compilation_context import CompilationContext
        CompilationContext.TARGET_CUDA_ARCHS.update({gpus})
        cache.FOLDER = pathlib.Path("flashinfer")
        def held(folder):
            return [file.read_text() for file in pathlib.Path(folder).glob("*/*.so")]
        providers = cache.get_jit_cache_providers()
        assert all((p.version, p.modules) == (cache.__version__, ["sampling"]) for p in providers)
        rows = [[*p.cuda_architectures, *held(p.jit_cache_dir)] for p in providers]
        print(json.dumps([rows, held(cache.get_jit_cache_dir())]))
    """)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_gpu_is_offered_the_modules_of_its_own_architecture(image):
    assert offered(image, HOPPER) == [[["sm90a", "90a"]], ["90a"]]


def test_a_newer_ampere_or_ada_gets_the_a100_s_sampler_and_nothing_else_of_it(image, tmp_path):
    attention = ".cache/flashinfer/0.7.3/80/cached_ops/batch_prefill/batch_prefill.so"
    write_files(tmp_path / "home", {attention: "no FP8"})
    keep_modules(tmp_path / "home", flashinfer_stamp(image.discover()), image.prefix)
    assert offered(image, A10) == [[["sm86", "80"]], ["80"]]
    assert offered(image, L40S) == [[["sm89", "80"]], ["80"]]


@pytest.mark.parametrize("gpus", [[T4], []])
def test_another_gpu_is_offered_nothing(image, gpus):
    assert offered(image, *gpus) == [[], []]


def test_with_two_kinds_of_gpu_no_single_folder_is_offered(image):
    assert offered(image, HOPPER, AMPERE) == [[["sm80", "80"], ["sm90a", "90a"]], []]


def test_a_patch_to_a_kernel_withdraws_them_and_one_elsewhere_does_not(image):
    patch(image.site, image.record, "flashinfer/__init__.py")
    assert offered(image, HOPPER)[1] == ["90a"]
    patch(image.site, image.record, SOURCE)
    assert offered(image, HOPPER) == [[], []]


@pytest.fixture
def root(tmp_path):
    site = Path(fake_python(tmp_path))
    record = install_flashinfer(site)
    stamp = flashinfer_stamp(image_at(tmp_path).python)
    b200 = StartRecord(stamp, ("sampling",), ("triton",), ("kernels.example",))
    write_files(tmp_path, {"opt/prebuilt/records/b200.json": b200.dump()})
    return tmp_path, site, record


def image_at(folder):
    return subject(folder, env={"PATH": "/usr/local/bin"})


def test_the_report_says_what_a_listed_gpu_still_compiles_and_downloads(root):
    start = first_start(image_at(root[0]), "b200")
    assert start.prebuilt == ("sampling",)
    assert start.summary == "a plain Llama compiles with triton, and asks for kernels.example"
    row = DeviceSupport("b200", DeviceStatus.SUPPORTED, first_start=start)
    assert DeviceSupport.from_json(json.loads(json.dumps(row.as_json()))) == row


def test_the_report_says_where_a_start_was_seen_only_in_part(root):
    file = root[0] / "opt/prebuilt/records/b200.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), "unseen_after": ["cuNew"]}))
    start = first_start(image_at(root[0]), "b200")
    assert start.summary.endswith("as far as its start was seen: the stand-ins lack cuNew")
    row = DeviceSupport("b200", DeviceStatus.SUPPORTED, first_start=start)
    assert DeviceSupport.from_json(json.loads(json.dumps(row.as_json()))) == row


def test_the_report_says_that_an_unlisted_gpu_compiles(root):
    start = first_start(image_at(root[0]), "t4")
    assert (start.was_tried, start.compiles) == (False, ("flashinfer",))


@pytest.mark.parametrize(("device", "folder"), [("a10", "86"), ("h200", "90a")])
def test_the_report_says_that_an_unlisted_gpu_has_another_s_modules(root, device, folder):
    stamp = flashinfer_stamp(image_at(root[0]).python)
    write_files(root[0], {f"opt/prebuilt/flashinfer/{stamp}/{folder}/sampling/sampling.so": ""})
    start = first_start(image_at(root[0]), device)
    assert (start.was_tried, start.prebuilt, start.compiles) == (False, ("sampling",), ())
    assert first_start(image_at(root[0]), "t4").compiles == ("flashinfer",)


def test_the_report_says_that_a_patched_flashinfer_compiles(root):
    folder, site, record = root
    patch(site, record, SOURCE)
    start = first_start(image_at(folder), "b200")
    assert (start.prebuilt, start.compiles) == ((), ("flashinfer", "triton"))


def test_nothing_is_claimed_of_another_image_or_from_a_damaged_record(root):
    (root[0] / "opt/prebuilt/records/b200.json").write_text("[]")
    with pytest.raises(ValueError, match=r"b200\.json is damaged"):
        first_start(image_at(root[0]), "b200")
    shutil.rmtree(root[0] / "opt")
    assert first_start(image_at(root[0]), "b200") is None
