import errno
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from olora_ray.store.files import FORMAT, Files
from olora_ray.utils.errors import InputError


def test_files_are_written_listed_and_deleted(files):
    assert (files.read("a/b.gz"), files.sizes("a")) == (None, {})
    files.write("a/b.gz", b"first")
    files.write("a/b.gz", b"second", replace=False)
    files.write("a/c/d", b"1")
    assert files.read("a/b.gz") == b"first"
    assert files.sizes("a") == {"a/b.gz": 5, "a/c/d": 1}
    for _ in range(2):
        files.delete("a/b.gz")
    assert files.sizes("a") == {"a/c/d": 1}


@pytest.mark.parametrize(
    "content", [b"", b'{"format": 1, "a"', b"{}", b"\xff\xfe\x00", b"[1]", b"7", b'{"format": "x"}']
)
def test_a_damaged_record_counts_as_missing(files, content):
    files.write("record.json", content)
    assert files.read_json("record.json") is None


def test_a_later_format_is_refused(files):
    files.write_json("record.json", {"format": FORMAT + 1})
    with pytest.raises(InputError, match="Upgrade olora-ray"):
        files.read_json("record.json")


def test_readers_never_see_half_a_file(tmp_path):
    files, contents = Files(tmp_path), [bytes([byte]) * 1_000_000 for byte in range(4)]

    def write_and_read(content):
        files.write("shared", content)
        return files.read("shared")

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write_and_read, contents * 10)) <= set(contents)


@contextmanager
def room_for(size):
    """The kernel lets no file grow past `size` bytes, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_damages_nothing(tmp_path):
    files = Files(tmp_path)
    files.write("a", b"old")
    with pytest.raises(OSError) as error, room_for(10):
        files.write("a", b"new" * 100)
    assert error.value.errno == errno.EFBIG
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old"}
