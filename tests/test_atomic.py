import errno
import os
import stat

import pytest

from vanishing._io.atomic import replacing


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    return path


def test_the_old_file_stays_until_the_new_one_is_whole(old):
    with replacing(old) as file:
        file.write("né\r\n".encode())
        file.flush()
        assert old.read_text() == "old"
    assert old.read_bytes() == "né\r\n".encode()
    assert list(old.parent.iterdir()) == [old]


def test_an_interruption_leaves_no_trace(old):
    def write():
        with replacing(old) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_a_full_disk_is_reported_under_the_outputs_name(old, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*out\.csv'"), replacing(old) as file:
        file.write(b"new")
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_a_missing_folder_is_reported_under_the_outputs_name(tmp_path):
    with (
        pytest.raises(FileNotFoundError, match="nowhere/out'"),
        replacing(tmp_path / "nowhere/out"),
    ):
        pass


def test_links_and_permissions_are_kept(old):
    link = old.with_name("link")
    link.symlink_to(old)
    old.chmod(0o600)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert old.read_text() == "new"
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(pipe) as file:
            file.write(b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()
