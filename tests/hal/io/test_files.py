import gzip
import os

import pytest

from hal import BadInput
from hal.io.files import read_bytes, read_text, replacing, write_file


def test_a_failed_write_leaves_the_old_file_and_no_scratch(tmp_path):
    target = tmp_path / "result.json"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"result.json": "old"}


def test_a_write_goes_through_a_link(tmp_path):
    (tmp_path / "latest.json").symlink_to("monday.json")
    write_file(tmp_path / "latest.json", "new")
    assert (tmp_path / "monday.json").read_text() == "new"


@pytest.mark.parametrize(
    ("make", "words"), [(os.mkdir, "a folder"), (os.mkfifo, "not a regular file")]
)
def test_only_a_regular_file_is_replaced(tmp_path, make, words):
    make(tmp_path / "out")
    with pytest.raises(BadInput, match=words):
        write_file(tmp_path / "out", "text")
    assert not (tmp_path / "out").is_file()


def test_a_pipe_past_the_limit_is_refused_and_not_cut_short():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"), os.fdopen(writing, "wb", buffering=0) as writer:
        writer.write(b"x" * 11)
        with pytest.raises(BadInput, match="over the limit of 10 bytes"):
            read_bytes(f"/dev/fd/{reading}", 10)


def test_a_missing_file_is_told_its_nearest_neighbour(tmp_path):
    (tmp_path / "chain.json").touch()
    with pytest.raises(BadInput) as raised:
        read_bytes(tmp_path / "chian.json", 10)
    assert raised.value.hint == f"did you mean `{tmp_path}/chain.json`?"


def test_the_limit_of_a_packed_file_counts_after_unpacking(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + b"x" * 97))
    assert read_text(tmp_path / "a.gz", 100) == "x" * 97
    with pytest.raises(BadInput, match="unpacks to over the limit of 99 bytes"):
        read_text(tmp_path / "a.gz", 99)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755, 0o444])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    (tmp_path / "out").touch()
    (tmp_path / "out").chmod(mode)
    write_file(tmp_path / "out", "new")
    assert ((tmp_path / "out").stat().st_mode & 0o777, (tmp_path / "out").read_text()) == (
        mode,
        "new",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["", "€", "name,ms\n™,1\n", "# coding: latin-1\nGröße: 70 °C\r\n"])
def test_text_is_the_same_in_each_encoding(tmp_path, encoding, text):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.txt", 100) == text


def test_bytes_of_no_known_encoding_are_refused(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"a\x81")
    with pytest.raises(BadInput, match="not UTF-8, UTF-16 or Windows-1252"):
        read_text(tmp_path / "a.txt", 100)
