"""The YAML files that come with the package, and that users call by name."""

from collections.abc import Sequence
from pathlib import Path

from olora_ray.utils.errors import InputError, quote, suggest

SPACES = Path(__file__).parents[1] / "search_spaces"
PLANS = Path(__file__).parents[1] / "plans"
SCHEDULES = Path(__file__).parents[1] / "schedules"


def names_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))


def named_file(name: str, folder: Path, what: str, where: str, others: Sequence[str] = ()) -> Path:
    """Find the user's file of this name, or else the shipped one in `folder`.

    Args:
        what: the kind of file, and `where` the flag that named it, for the error message.
        others: further names that the flag takes, which the message may suggest.
    """
    if Path(name).is_file():
        return Path(name)
    if name.casefold() in names_in(folder):
        return folder / f"{name.casefold()}.yaml"
    hint = suggest(Path(name).stem, [*others, *names_in(folder)])
    raise InputError(f"{where}: {quote(name)} is neither a file nor a shipped {what}.\n{hint}")
