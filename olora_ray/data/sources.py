"""The sources of tasks that a command can choose from: the built-in ones, and a folder."""

from collections.abc import Callable

from olora_ray.data.base import Source
from olora_ray.data.benchmarks.generated import Generated
from olora_ray.data.benchmarks.olora import Downloaded
from olora_ray.data.benchmarks.superni import SuperNI
from olora_ray.data.folder import open_source

__all__ = ["BUILT_IN_SOURCES", "Downloaded", "Generated", "Source", "SuperNI", "open_source"]

BUILT_IN_SOURCES: dict[str, Callable[[], Source]] = {
    source.name: source for source in (Generated, Downloaded, SuperNI)
}
"""The sources that need no argument, by their name in the `data_source` column."""
