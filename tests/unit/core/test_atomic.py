import os

import pytest

from bakeproof.core.atomic import draft_of, write_file, write_files


def test_a_file_keeps_its_mode_and_its_other_links_keep_their_content(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(0o750)
    os.link(file, link)
    write_file(file, "new")
    assert (file.read_text(), link.read_text()) == ("new", "old")
    assert file.stat().st_mode & 0o777 == 0o750
    assert sorted(tmp_path.iterdir()) == [file, link]


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    write_file(tmp_path / "new", b"")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_failure_names_the_file_and_leaves_no_draft(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError) as raised:
        write_file(tmp_path / "folder", "text")
    assert raised.value.filename == str(tmp_path / "folder")
    assert os.listdir(tmp_path) == ["folder"]


def test_no_file_changes_unless_all_can_be_written(tmp_path):
    first = tmp_path / "first"
    first.write_text("old")
    with pytest.raises(FileExistsError):
        write_files({first: "new", first / "below-a-file": "new"})
    assert first.read_text() == "old"
    assert os.listdir(tmp_path) == ["first"]


def test_an_abandoned_draft_is_removed(tmp_path):
    with pytest.raises(KeyboardInterrupt), draft_of(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == []
