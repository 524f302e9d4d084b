"""RECORD and METADATA: kept true when written, and survived when damaged."""

import csv
import hashlib
import importlib.metadata
import random

import pytest

from bakeproof.pyenv.distribution import parse_headers
from bakeproof.pyenv.record import file_digest, normal_digest, parse_record, update_record
from support.dists import fake_python, install
from support.python_checks import findings_in


def test_an_update_changes_only_its_own_rows(tmp_path):
    record = install(tmp_path, "a", files={"a.py": "1", "b.py": "2", "c.py": "3"}) / "RECORD"
    record.write_bytes(record.read_bytes().replace(b"\n", b"\r\n"))
    record.chmod(0o640)
    before = record.read_bytes().splitlines(keepends=True)
    changed = [tmp_path / "a.py", tmp_path / 'new, "odd".py']
    for path in changed:
        path.write_text("longer")
    update_record(record, changed, removed=[tmp_path / "c.py"])

    after = record.read_bytes().splitlines(keepends=True)
    assert after[1:-1] == [before[1], *before[3:]]
    rows = list(csv.reader(line.decode() for line in (after[0], after[-1])))
    assert rows == [[path.name, file_digest(path), "6"] for path in changed]
    assert record.stat().st_mode & 0o777 == 0o640
    assert len(list(record.parent.iterdir())) == 3


def test_a_failed_update_leaves_the_record_alone(tmp_path):
    record = install(tmp_path, "a") / "RECORD"
    before = record.read_bytes()
    with pytest.raises(FileNotFoundError):
        update_record(record, [tmp_path / "absent.py"])
    assert record.read_bytes() == before


def test_other_spellings_of_a_hash(tmp_path):
    (tmp_path / "a").write_text("a")
    usual = file_digest(tmp_path / "a")
    assert normal_digest(f"sha256={hashlib.sha256(b'a').hexdigest()}") == usual
    assert normal_digest(f"{usual}=") == usual
    assert normal_digest("crc=1") is None


@pytest.mark.parametrize("name", ["pytest", "packaging", "hatchling"])
def test_the_readers_agree_with_importlib(name):
    theirs = importlib.metadata.distribution(name)
    record = parse_record(theirs.read_text("RECORD").encode())
    assert [(e.path, e.size) for e in record.entries] == [(str(f), f.size) for f in theirs.files]
    assert parse_headers(theirs.read_text("METADATA")).get("requires-dist") == theirs.requires


PIECES = [b",", b'"', b"\n", b"\r", b"\0", b"\xff", b"../" * 9, b"/", b"=", b";", b"[", b"(" * 900]
PIECES += [b"9" * 5000, b"\xef\xbb\xbf", b" ", b":", b"sha256=", b"\xc2\xb2", b"extra", b"."]


def mutated(data, rng):
    for _ in range(rng.randint(1, 6)):
        start = rng.randint(0, len(data))
        piece = rng.choice([*PIECES, rng.randbytes(4)])
        data = data[:start] + piece + data[start + rng.choice([0, 0, 1, 20]) :]
    return data


@pytest.mark.parametrize("name", ["RECORD", "METADATA", "entry_points.txt", "direct_url.json"])
def test_fuzzed_metadata_gives_findings_and_never_a_traceback(tmp_path, name):
    metadata = {
        "METADATA": "Name: app\nVersion: 1.0\nRequires-Python: >=3.9\nProvides-Extra: x\n"
        "Requires-Dist: lib[y]>=1; extra == 'x' and python_version > '3'\n",
        "entry_points.txt": "[console_scripts]\napp = app:main\n",
        "direct_url.json": '{"url": "file:///src", "dir_info": {"editable": true}}',
    }
    site = fake_python(tmp_path)
    file = install(site, "app", files={"app/__init__.py": "import lib"}, metadata=metadata) / name
    install(site, "lib", files={"lib.py": ""})
    sound, rng, found = file.read_bytes(), random.Random(name), []
    assert findings_in(tmp_path, {}, "app[x]") == []
    for _ in range(150 if name.isupper() else 30):
        file.write_bytes(mutated(sound, rng))
        found += findings_in(tmp_path, {}, "app[x]", imports=("app",))
    assert all(finding.message and finding.hint for finding in found)
    assert found or not name.isupper()


def test_a_record_row_cannot_lead_out_of_the_root(tmp_path):
    (tmp_path / "outside.py").write_text("")
    info = install(fake_python(tmp_path / "root"), "app")
    (info / "RECORD").write_text(f"{'../' * 6}outside.py,,\n{tmp_path}/outside.py,,\n")
    (finding,) = findings_in(tmp_path / "root", {}, "app")
    assert [path for _, path in finding.details] == ["/outside.py", f"{tmp_path}/outside.py"]
