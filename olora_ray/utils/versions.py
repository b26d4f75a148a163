"""The versions of the libraries that this process runs."""

from functools import cache
from importlib import metadata

from olora_ray import __version__


@cache
def library_versions(names: tuple[str, ...]) -> dict[str, str | None]:
    """Return each library's version under the key `<name>_version`. None means not installed."""

    def version(name: str) -> str | None:
        found = next(iter(metadata.distributions(name=name)), None)
        return found.version if found else None

    return {f"{n}_version": __version__ if n == "olora_ray" else version(n) for n in names}
