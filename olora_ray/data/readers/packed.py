"""Open a file that may be compressed. Its name says how."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from olora_ray.utils.errors import InputError


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX/" in n)]
        if len(names) != 1:
            raise InputError(f"{path} must hold one file, but holds {len(names)}. Unpack it.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: io.BufferedReader(pa.input_stream(path, compression="zstd")),
    ".zip": _only_member,
}
COMPRESSIONS = tuple(_OPENERS)


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


def format_of(path: Path) -> str:
    """Return the suffix that names a file's format: `.csv` for both `a.csv` and `a.csv.gz`."""
    return (path.with_suffix("") if is_packed(path) else path).suffix.lower()


@contextmanager
def unpacked(path: Path) -> Iterator[Any]:
    """Yield a stream of the file's bytes, unpacked as they are read."""
    if not is_packed(path):
        with path.open("rb") as file:
            yield file
        return
    try:
        with _OPENERS[path.suffix.lower()](path) as file:
            yield file
    # A zip file with a password or an unknown method raises RuntimeError.
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as why:
        raise InputError(
            f"{path} cannot be unpacked: {why}.\nCopy or download it again. If it is not "
            f"compressed, take {path.suffix} off its name."
        ) from None
