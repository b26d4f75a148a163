"""What `train`, `tune` and `ablate` return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from olora_ray.analysis import Results


@dataclass(frozen=True)
class Best:
    """The winner of a search on one order."""

    run_id: str
    order: str
    accuracy: float
    """The accuracy on the validation rows that chose the winner, so expect less on new rows."""
    settings: Mapping[str, Any] = field(repr=False)
    """The settings that were found or pinned. Pass them as `settings=` to `train` to replay it."""
    schedule: str = field(repr=False)
    """The path of the YAML file that holds the settings which were found."""


@dataclass(frozen=True, repr=False)
class Study:
    """A study, as one session of `train`, `tune` or `ablate` leaves it."""

    name: str
    location: str
    run_ids: list[str] = field(default_factory=list)
    """Every run that this session asked for and that has ended. A dry run has none."""
    winners: Mapping[str, Best] = field(default_factory=dict)
    """The winners of a search, by the name of their order."""
    summary: str = ""
    """The tables that the command prints."""
    report: str | None = None
    """Where the HTML report is. `train` writes none."""

    @property
    def best(self) -> Best | None:
        """The winner of a search, on the first of its orders."""
        return next(iter(self.winners.values()), None)

    @cached_property
    def results(self) -> "Results":
        """The study's tables, as `analysis.load` reads them."""
        from olora_ray.analysis import load

        return load(self.location, self.name)

    def __repr__(self) -> str:
        best = f", best {self.best.accuracy:.1f} on validation" if self.best else ""
        return f"<Study {self.name}: {len(self.run_ids)} runs{best}>"
