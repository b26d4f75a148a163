"""Read the lines of a UTF-8 file, with no more than one of them in memory."""

from collections.abc import Generator
from functools import partial
from io import TextIOWrapper
from pathlib import Path

from olora_ray.data.readers.packed import unpacked
from olora_ray.data.readers.table import MAX_ROW_CHARACTERS
from olora_ray.utils.errors import InputError

_LONGEST = 8 * MAX_ROW_CHARACTERS  # JSON spells a letter in up to six.


def lines_of(path: Path, longest: int = _LONGEST) -> Generator[str]:
    """Yield each line with its line end unchanged. Refuse one that is too long or not UTF-8."""
    with (
        unpacked(path) as stream,
        TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape", newline="") as file,
    ):
        for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
            if len(line) > longest:
                raise InputError(
                    f"{path}, line {number} has over {longest:,} characters; "
                    f"a row may have {MAX_ROW_CHARACTERS:,}."
                )
            if "\0" in line or not _is_utf8(line):
                raise InputError(f"{path}, line {number} is not UTF-8 text.\nSave it as UTF-8.")
            yield line


def _is_utf8(line: str) -> bool:
    try:
        return line.isascii() or bool(line.encode())
    except UnicodeEncodeError:
        return False
