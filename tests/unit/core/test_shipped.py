from bakeproof.core.shipped import PACKAGES, shipped_files
from support.dists import write_files


def test_data_files_ship_and_the_hosts_parts_and_compiled_modules_do_not(tmp_path):
    shipped = ["bakeproof/cli/smoke.py", "bakeproof/a/shim.c", "bakeproof/a/b.json", "tomli/a.py"]
    left_out = ["bakeproof/host/a.py", "bakeproof/a/__pycache__/b.pyc", "tomli/a.so"]
    write_files(tmp_path, dict.fromkeys(shipped + left_out, ""))
    assert set(shipped_files(tmp_path / name for name in PACKAGES)) == set(shipped)
