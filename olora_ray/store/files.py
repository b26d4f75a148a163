"""The files of a store, each of which appears whole or not at all."""

import json
import os
import re
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pyarrow import ArrowInvalid, fs

from olora_ray.store.retrying import Retrying
from olora_ray.utils.errors import InputError

T = TypeVar("T")

FORMAT = 4
"""The version of everything that is stored. Every file carries it, for `migrations.py`."""

_CLIENT_OPTIONS = {
    "s3": ("allow_delayed_open", "true"),  # A small file then takes one request, and not three.
    # Google's client would retry for 15 silent minutes. `Retrying` warns.
    **dict.fromkeys(("gs", "gcs"), ("retry_limit_seconds", "15")),
}


class Stamp(NamedTuple):
    """A file's size and time of modification, as a listing gives them."""

    size: int
    modified: int


class Files:
    """Reads and writes a store by relative path. It may be a folder, `s3://` or `gs://`."""

    def __init__(self, location: str | os.PathLike[str], *, known: bool = False) -> None:
        """Open a store. `known` says that it has worked before, so its errors are retried."""
        location = os.fspath(location)
        self._retrying = Retrying(known=known)
        if "://" not in location:
            if re.match("(?i)(s3|gs):", location):
                raise InputError(f"the store {location} must start with s3:// or gs://.")
            self.location = self.root = str(Path(location).expanduser().resolve())
            self.system = fs.LocalFileSystem()
            return
        if re.match(r"\w+://[^/:]+:[^@]+@", location):  # The message must not repeat it.
            raise InputError(
                "the store's URI holds a password, which would end up in logs and reports.\n"
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY on every node instead."
            )
        self.location = location
        try:
            self.system, root = fs.FileSystem.from_uri(_with_options(location))
        except (ArrowInvalid, OSError) as error:
            raise InputError(
                f"the store {location} cannot be opened: {error}\n"
                "Give a folder, or an s3:// or gs:// URI."
            ) from None
        self.root = root.rstrip("/")

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    def path(self, name: str) -> str:
        """Return the path of `name` on `self.system`."""
        return f"{self.root}/{name}"

    def describe(self, name: str) -> str:
        """Return the path or URI at which a user finds `name`."""
        address, mark, options = self.location.partition("?")
        return self.path(name) if self.is_local else f"{address.rstrip('/')}/{name}{mark}{options}"

    def unwritable(self, error: OSError) -> InputError:
        """Return the refusal for a store whose first write has failed."""
        reason = error.strerror or error
        return InputError(f"--results: {self.location} cannot be written: {reason}.")

    def request(self, call: Callable[[], T]) -> T:
        """Make a call on `self.system`. A bucket gets some minutes to recover from an error."""
        return call() if self.is_local else self._retrying(call)

    def size(self, name: str) -> int | None:
        """Return a file's size in bytes, 0 for a folder, or None if nothing has that name."""
        info = self.request(lambda: self.system.get_file_info(self.path(name)))
        return None if info.type == fs.FileType.NotFound else int(info.size or 0)

    def exists(self, name: str) -> bool:
        return self.size(name) is not None

    def listing(self, folder: str) -> dict[str, Stamp]:
        """List the files under a folder at any depth, without the drafts that are being written."""
        selector = fs.FileSelector(self.path(folder), allow_not_found=True, recursive=True)
        found = self.request(lambda: self.system.get_file_info(selector))
        return {
            info.path.removeprefix(f"{self.root}/"): Stamp(info.size, info.mtime_ns)
            for info in sorted(found, key=lambda info: info.path)
            if info.is_file and not info.base_name.startswith(".")
        }

    def sizes(self, folder: str) -> dict[str, int]:
        return {name: stamp.size for name, stamp in self.listing(folder).items()}

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

        def download() -> bytes:
            with self.system.open_input_file(self.path(name)) as file:
                return bytes(file.read())

        try:
            return self.request(download)
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes, *, replace: bool = True) -> None:
        """Write a file whole or not at all. With `replace=False`, an existing file is kept."""
        if not replace and self.exists(name):
            return None
        if not self.is_local:  # An object appears only when its upload is complete.
            return self.request(lambda: self._upload(name, content))
        target = Path(self.path(name))
        target.parent.mkdir(parents=True, exist_ok=True)
        # pandas skips names that start with a dot, and a `*.parquet` pattern misses this one too.
        draft = target.with_name(f".{uuid.uuid4().hex}.draft")
        try:
            draft.write_bytes(content)
            if replace or not target.exists():
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        return None

    def _upload(self, name: str, content: bytes) -> None:
        def upload() -> None:
            with self.system.open_output_stream(self.path(name), compression=None) as file:
                file.write(content)

        # Closing a stream stores what it has. So Ctrl-C or SIGTERM, which only the main thread
        # gets, could put an empty object in place of the old one.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(upload).result()

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.request(lambda: self.system.delete_file(self.path(name)))

    def delete_folder(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.request(lambda: self.system.delete_dir(self.path(name)))

    def read_json(self, name: str) -> dict[str, Any] | None:
        """Read a record, or return None if it is missing or damaged."""
        found = self.read_versioned(name)
        return found[0] if found else None

    def read_versioned(self, name: str) -> tuple[dict[str, Any], int] | None:
        """Read a record and its format's number, or return None if it is missing or damaged."""
        try:
            record: dict[str, Any] = json.loads(self.read(name) or b"")
            version = int(record.pop("format"))
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
        check_format(version, self.describe(name))
        return (record, version) if version > 0 else None

    def write_json(self, name: str, record: dict[str, Any], *, replace: bool = True) -> None:
        """Write a record, with the number of the current format."""
        content = json.dumps({"format": FORMAT, **record}, indent=1, ensure_ascii=False)
        self.write(name, content.encode(), replace=replace)


def location_or_default(given: str | Path | None) -> str:
    """Return the store that `--results` names, or else the one that commands use without it."""
    return str(given or os.environ.get("OLORA_RAY_RESULTS") or Path.home() / "olora_results")


def _with_options(uri: str) -> str:
    """Add our option for a bucket's client, unless the URI sets it."""
    name, value = _CLIENT_OPTIONS.get(uri.partition(":")[0], ("", ""))
    if not name or name in uri:
        return uri
    return f"{uri}{'&' if '?' in uri else '?'}{name}={value}"


def check_format(version: int, where: str) -> None:
    """Refuse a file that a later release has written."""
    if version > FORMAT:
        raise InputError(
            f"{where} has format {version}, but this olora-ray reads formats up to {FORMAT}.\n"
            "Upgrade olora-ray."
        )
