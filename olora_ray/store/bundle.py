"""Read a bucket's many small files for about the cost of listing them.

A study keeps copies of the files that it needs in one zip file, its bundle. Each copy is marked
with the size and time that a listing gave for the original, and is used only while a fresh listing
gives the same. So a bundle that is stale, damaged or deleted costs time, and nothing else.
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
    """`Files` that, after `open_bundle`, reads from the bundle whatever that has a copy of."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._bundle: str | None = None
        self._listed: dict[str, Stamp] = {}
        """The files that the latest listing found."""
        self._copies: dict[str, bytes] = {}
        self._bundled: dict[str, Stamp] = {}
        """The files that the stored bundle has a valid copy of."""
        self._wanted: set[str] = set()
        """The files that the next bundle should hold."""

    def open_bundle(self, name: str) -> None:
        """List the bucket, and load the bundle's copies that are still valid.

        A folder needs no bundle.
        """
        if self.is_local:
            return
        self._bundle = name
        self._listed = self._list()
        content = super().read(name) or b""
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as bundle:  # Any damage.
            for member in bundle.infolist():
                stamp = self._listed.get(member.filename)
                if stamp and (member.comment, member.file_size) == (_text(stamp), stamp.size):
                    self._copies[member.filename] = bundle.read(member)
                    self._bundled[member.filename] = stamp

    def prefetch(self, names: Iterable[str]) -> None:
        """Download these files side by side, and mark them for the next bundle."""
        if self._bundle:
            names = list(names)
            self._wanted.update(names)
            self._fetch(names)

    def save_bundle(self, *, has_new_files: bool) -> None:
        """Write the bundle again if it lacks a wanted file.

        Args:
            has_new_files: whether workers may have written files since the bundle was opened.
        """
        wanted = self._wanted if has_new_files else self._wanted & self._listed.keys()
        if not self._bundle or wanted <= self._bundled.keys():
            return
        before, self._listed = self._listed, self._list()
        self._copies = {n: c for n, c in self._copies.items() if self._listed.get(n) == before[n]}
        self._fetch(self._wanted)
        stamps = {name: self._listed[name] for name in self._copies}
        if stamps == self._bundled:
            return
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as bundle:
            for name, copy in sorted(self._copies.items()):
                member = zipfile.ZipInfo(name)
                member.comment = _text(stamps[name])
                bundle.writestr(member, copy)
        super().write(self._bundle, content.getvalue())
        self._bundled = stamps

    def distrust(self) -> None:
        """Drop every copy, because a worker has replaced some of the originals."""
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
        """Download the listed files that have no copy, smallest first, up to `MAX_BYTES`."""
        listed = self._listed
        stamps = {name: listed.get(name) for name in names if name not in self._copies}
        missing = {name: stamp for name, stamp in stamps.items() if stamp}
        if not missing:
            return
        room = MAX_BYTES - sum(map(len, list(self._copies.values())))
        fitting = []
        for name in sorted(missing, key=missing.__getitem__):
            room -= missing[name].size
            if room >= 0:
                fitting.append(name)
        with ThreadPoolExecutor(_THREADS) as threads:
            for name, content in zip(fitting, threads.map(super().read, fitting), strict=True):
                if content and len(content) == missing[name].size and name in self._listed:
                    self._copies[name] = content


def _text(stamp: Stamp) -> bytes:
    return f"{stamp.size} {stamp.modified}".encode()
