import errno
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from werkzeug import Response
from werkzeug.serving import make_server

from olora_ray.store import retrying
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


def test_a_signal_during_an_upload_leaves_no_empty_object(s3):
    files = Files(s3("signal"))
    files.write("a", b"old")

    def open_and_interrupt(*arguments, real=files.system, **options):
        stream = real.open_output_stream(*arguments, **options)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return stream

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    files.system = SimpleNamespace(open_output_stream=open_and_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            files.write("a", b"new")
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert Files(s3("signal")).read("a") in (b"old", b"new")


@pytest.mark.parametrize("status", [429, 503, None])
def test_a_busy_google_bucket_is_waited_for_and_an_absent_one_is_not(status, monkeypatch):
    server = make_server("127.0.0.1", 0, Response("busy", status))
    if status:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    else:
        server.server_close()
    monkeypatch.setattr(retrying, "PATIENCE_SECONDS", 0)
    options = f"endpoint_override=127.0.0.1:{server.port}&scheme=http&retry_limit_seconds=1"
    with pytest.raises(OSError) as error:
        Files(f"gs://anonymous@bucket/results?{options}").read("a")
    if status:
        server.shutdown()
    assert ("the store has failed for" in str(error.value)) == bool(status)
