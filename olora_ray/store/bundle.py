"""Read a bucket's many small files for about the price of listing them.

A study keeps a copy of those that it needs in one zip file, each under the size and time that a
listing gave for it. A copy is used only while a fresh listing says the same. The files themselves
stay the truth, so a bundle that is stale, damaged or deleted only costs time.
"""

import io
import zipfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from olora_ray.store.files import Files, Stamp

MAX_BYTES = 512_000_000
_FOLDERS = ("stages", *(f"tables/{t}" for t in ("runs", "stages", "scores", "steps", "answers")))
_THREADS = 32


class BundledFiles(Files):
    """Acts as `Files` does until `open_bundle`. A file that it has no copy of is asked for."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._bundle: str | None = None
        self._listed: dict[str, Stamp] = {}
        self._copies: dict[str, bytes] = {}
        self._bundled: dict[str, Stamp] = {}
        self._wanted: set[str] = set()

    def open_bundle(self, name: str) -> None:
        if self.is_local:
            return
        self._bundle, self._listed = name, self._list()
        content = super().read(name) or b""
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as bundle:  # Any damage.
            for member in bundle.infolist():
                stamp = self._listed.get(member.filename)
                if stamp and (member.comment, member.file_size) == (_text(stamp), stamp.size):
                    self._copies[member.filename] = bundle.read(member)
                    self._bundled[member.filename] = stamp

    def prefetch(self, names: Iterable[str]) -> None:
        """Fetch side by side those that exist, and put all into the next bundle."""
        if self._bundle:
            self._wanted.update(names := list(names))
            self._fetch(names)

    def save_bundle(self, *, has_new_files: bool) -> None:
        """Write it anew, if it lacks something. Without new files, the first listing tells."""
        wanted = self._wanted if has_new_files else self._wanted & self._listed.keys()
        if not self._bundle or wanted <= self._bundled.keys():
            return
        before, self._listed = self._listed, self._list()
        self._copies = {n: c for n, c in self._copies.items() if self._listed.get(n) == before[n]}
        self._fetch(self._wanted)
        stamps = {name: self._listed[name] for name in self._copies}
        if stamps == self._bundled:
            return
        with zipfile.ZipFile(content := io.BytesIO(), "w") as bundle:
            for name, copy in sorted(self._copies.items()):
                member = zipfile.ZipInfo(name)
                member.comment = _text(stamps[name])
                bundle.writestr(member, copy)
        super().write(self._bundle, content.getvalue())
        self._bundled = stamps

    def distrust(self) -> None:
        """Ask for every file again: a worker has replaced some."""
        self._listed, self._copies, self._bundled = {}, {}, {}

    def size(self, name: str) -> int | None:
        stamp = self._listed.get(name)
        return stamp.size if stamp else super().size(name)

    def read(self, name: str) -> bytes | None:
        return self._copies.get(name) or super().read(name)

    def write(self, name: str, content: bytes, *, replace: bool = True) -> None:
        self._forget(name)
        super().write(name, content, replace=replace)

    def delete(self, name: str) -> None:
        self._forget(name)
        super().delete(name)

    def _forget(self, name: str) -> None:
        for known in (self._copies, self._listed, self._bundled):
            known.pop(name, None)

    def _list(self) -> dict[str, Stamp]:
        with ThreadPoolExecutor(len(_FOLDERS)) as threads:
            return {n: s for found in threads.map(self.listing, _FOLDERS) for n, s in found.items()}

    def _fetch(self, names: Iterable[str]) -> None:
        listed = self._listed
        missing = {n: stamp for n in names if n not in self._copies and (stamp := listed.get(n))}
        if not missing:
            return
        room, fitting = MAX_BYTES - sum(map(len, list(self._copies.values()))), []
        for name in sorted(missing, key=missing.__getitem__):
            room -= missing[name].size
            fitting += [name] * (room >= 0)
        with ThreadPoolExecutor(_THREADS) as threads:
            for name, content in zip(fitting, threads.map(super().read, fitting), strict=True):
                if content and len(content) == missing[name].size and name in self._listed:
                    self._copies[name] = content


def _text(stamp: Stamp) -> bytes:
    return f"{stamp.size} {stamp.modified}".encode()
