"""Fetch benchmark files from the authors' pinned commit, once, and verify them."""

import hashlib
import http.client
import logging
import os
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

from olora_ray.store.files import Files
from olora_ray.utils.cache import cache_folder
from olora_ray.utils.errors import StudyError
from olora_ray.utils.yaml_files import read_mapping

COMMIT = "07117e1fc4a5f5ad9308a815a42cee8f46502dc8"
_URL = f"https://raw.githubusercontent.com/cmnfriend/O-LoRA/{COMMIT}/CL_Benchmark"

log = logging.getLogger(__name__)


def blob_id(content: bytes) -> str:
    """Return the hash by which git names a file's content."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def published_checksums() -> dict[str, dict[str, str]]:
    """Return the blob ids of the O-LoRA benchmark, by task and file."""
    return read_mapping(Path(__file__).with_name("checksums.yaml"))


@dataclass(frozen=True)
class Download:
    """Where a benchmark's files come from and are cached. The defaults are O-LoRA's."""

    url: str = field(default_factory=lambda: os.environ.get("OLORA_RAY_BENCHMARK_URL") or _URL)
    folder: Path = field(default_factory=lambda: cache_folder() / "benchmark" / COMMIT)
    checksums: dict[str, dict[str, str]] = field(default_factory=published_checksums)

    def fetch(self, family: str, task: str, file: str) -> Path:
        """Return a file's path, downloading it unless it is cached. `family` may be empty."""
        name, wanted = f"{family}/{task}/{file}.json".lstrip("/"), self.checksums[task][file]
        cache = Files(self.folder)
        if blob_id(cache.read(name) or b"") != wanted:
            cache.write(name, self._get(name, wanted))
        return self.folder / name

    def _get(self, name: str, wanted: str) -> bytes:
        url = f"{self.url.rstrip('/')}/{name}"
        advice = f"With a copy of the authors' {Path(self.url).name} folder, pass it as --data."
        log.info("Downloading %s", name)
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                content: bytes = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise StudyError(f"{url} could not be downloaded: {error}\n{advice}") from None
        if blob_id(content) != wanted:
            raise StudyError(
                f"{url} is not the published file: its git blob id is {blob_id(content)}, "
                f"not {wanted}.\n{advice}"
            )
        return content
