import io
import os
import random
import tarfile

import pytest

from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.host.docker.image_unpack import MAX_DEPTH, unpack


@pytest.fixture
def top(tmp_path):
    (tmp_path / "secret").write_text("of the host")
    (tmp_path / "root/usr/lib").mkdir(parents=True)
    (tmp_path / "root/usr/lib/a.so").write_text("of the image")
    return tmp_path / "root"


def test_links_are_followed_inside_the_root(top):
    (top / "lib").symlink_to("/usr/lib")
    (top / "usr/lib/b.so").symlink_to("../../../../../lib/a.so")
    root = Root(top)
    assert root.resolve("/lib/b.so") == "/usr/lib/a.so"
    assert root.resolve("/lib/..") == "/usr"
    assert root.read_bytes("/lib/b.so", 6) == b"of the"
    assert list(root.walk_files("/")) == ["/usr/lib/a.so"]


def test_no_link_leads_out_to_the_host(top):
    (top / "absolute").symlink_to(top.parent / "secret")
    (top / "relative").symlink_to("../secret")
    (top / "folder").symlink_to(top.parent)
    root = Root(top)
    for path in ("/absolute", "/relative", "/folder/secret", "/../secret"):
        assert os.path.exists(f"{top}{path}")
        assert root.host_path(path) is None
        assert root.read_bytes(path) is None


def test_loops_and_pipes_end(top):
    (top / "a").symlink_to("b")
    (top / "b").symlink_to("a/c")
    os.mkfifo(top / "pipe")
    root = Root(top)
    assert root.resolve("/a") is None
    assert root.readlink("/a") == "b"
    assert root.read_bytes("/pipe") is None


def test_it_agrees_with_the_kernel_on_random_links(tmp_path):
    chance = random.Random(7)
    folders = [tmp_path / "a", tmp_path / "a/b", tmp_path / "c"]
    names = ["a", "b", "c", "x", "y", "file", "..", "."]

    def random_path():
        return "/".join(chance.choices(names, k=chance.randint(1, 3)))

    for folder in folders:
        folder.mkdir()
        (folder / "file").touch()
        (folder / "x").symlink_to(chance.choice(folders))
        (folder / "y").symlink_to(random_path())
    root = Root("/")
    paths = [f"{chance.choice(folders)}/{random_path()}" for _ in range(500)]
    expected = [os.path.realpath(path) if os.path.exists(path) else None for path in paths]
    assert [root.resolve(path) for path in paths] == expected
    assert 100 < expected.count(None) < 400


def archive(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, kind, fields in members:
            member = tarfile.TarInfo(name)
            member.type = kind
            for field, value in fields.items():
                setattr(member, field, value)
            tar.addfile(member, io.BytesIO(b"x" * member.size))
    buffer.seek(0)
    return buffer


def test_a_hostile_archive_writes_nothing_outside(top):
    outside = top.parent
    root = unpack(
        archive(
            ("../escaped", tarfile.REGTYPE, {}),
            (f"{outside}/absolute", tarfile.REGTYPE, {}),
            ("door", tarfile.SYMTYPE, {"linkname": str(outside)}),
            ("door/through", tarfile.REGTYPE, {}),
            ("door", tarfile.DIRTYPE, {}),
            ("door/deeper/through", tarfile.REGTYPE, {}),
            ("alias", tarfile.SYMTYPE, {"linkname": str(outside / "secret")}),
            ("alias", tarfile.REGTYPE, {"size": 3}),
            ("hard", tarfile.LNKTYPE, {"linkname": "door/secret"}),
            ("disk", tarfile.BLKTYPE, {}),
        ),
        top,
    )
    assert sorted(os.listdir(outside)) == ["root", "secret"]
    assert (outside / "secret").read_text() == "of the host"
    assert root.is_file("/escaped")
    assert not root.exists("/hard")
    assert not root.exists("/disk")


def test_owners_and_modes_are_remembered_but_not_applied(top):
    root = unpack(archive(("bin/su", tarfile.REGTYPE, {"mode": 0o4750, "uid": 7, "gid": 8})), top)
    status = root.stat("/bin/su")
    assert (status.st_mode & 0o7777, status.st_uid, status.st_gid) == (0o4750, 7, 8)
    assert (top / "bin/su").stat().st_mode & 0o7777 == 0o700


def test_folders_nested_past_the_limit_are_refused(top):
    with pytest.raises(BakeproofError, match=f"more than {MAX_DEPTH} deep"):
        unpack(archive(("d/" * MAX_DEPTH + "file", tarfile.REGTYPE, {})), top)
