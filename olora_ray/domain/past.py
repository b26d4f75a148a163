"""What comes before a run's first task: an earlier run, a user's adapter, and protected tasks."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from olora_ray.domain import ids
from olora_ray.settings.declarations import StatisticsSettings

INITIAL = "initial"
"""Stands in for the stage id of an adapter that the user brought."""


class Link(NamedTuple):
    """One stage on the way to a model, with the checksum of its weights."""

    stage_id: str
    checksum: str
    task: str | None


@dataclass(frozen=True)
class Protected:
    """A task whose statistics a stage may read, and how to measure those if they are not stored."""

    tasks: tuple[str, ...]
    """One name, or several if a compressed export has summed their statistics."""
    holder: str
    """The id under which the statistics are stored. For a learned task it is that of its stage."""
    links: int
    """How many links make the model on which they are measured."""
    rows: str = ""
    seed: int = 0
    position: int = 0
    was_learned: bool = True
    """False for a task of the setting `protect`."""


@dataclass(frozen=True)
class Foresight:
    """The earlier tasks of which to forecast how much a run makes them forget."""

    protected: tuple[Protected, ...]
    settings: StatisticsSettings

    @property
    def id(self) -> str:
        return ids.foresight_id([one.holder for one in self.protected], self.settings)


@dataclass(frozen=True)
class EarlierTask:
    """What it takes to prompt an earlier task, and to recognise its rows."""

    name: str
    part: Literal["train", "prelude", "protected"]
    """How its rows were used. Only a task with `train` is ever scored."""
    rows: str
    """The id of those rows, as they were tokenised."""
    reading: dict[str, Any]
    """The settings that chose its rows and made tokens of them."""
    data_source: str
    folders: tuple[str, ...] = ()
    """Where its rows may still be."""
    definition: dict[str, Any] = field(default_factory=dict)
    is_uncut: bool = False


@dataclass(frozen=True)
class EarlierRun:
    """How the run that `--after` names has ended."""

    name: str
    """The value of the column `after_run`."""
    seed: int
    settings: dict[str, Any]
    """The settings that a later run starts from. Each per-task one has its last value."""
    versions: dict[str, Any]
    """The columns of `runs` that pin its models, its method and its chat template."""


@dataclass(frozen=True)
class Past:
    """All that a run builds on. It outlives the tables of the study that it came from."""

    root: str
    """The id of the model before the run's first stage."""
    links: tuple[Link, ...] = ()
    tasks: tuple[EarlierTask, ...] = ()
    protected: tuple[Protected, ...] = ()
    has_adapter: bool = False
    """Whether a user's own adapter is part of the model. It came with no rows."""
    run: EarlierRun | None = None

    @classmethod
    def untrained(cls, root: str, adapter: str | None) -> Self:
        """Make the past of a run that goes on from none. `adapter` is a checksum, if it has one."""
        links = (Link(INITIAL, adapter, None),) if adapter else ()
        return cls(root, links, has_adapter=bool(adapter))

    @property
    def learned(self) -> tuple[str, ...]:
        """The tasks that earlier runs have learned and scored, in their sequence."""
        return tuple(task.name for task in self.tasks if task.part == "train")

    @property
    def checksum(self) -> str:
        """The checksum of the weights of `root`. Empty unless an earlier run has trained those."""
        return self.links[-1].checksum if self.run else ""

    def checksum_at(self, one: Protected) -> str:
        """Return the checksum of the weights on which a task's statistics are measured."""
        return self.links[one.links - 1].checksum if one.links else ""

    @property
    def stage_count(self) -> int:
        """How many stages made the model. An export has all of them in one link."""
        return self.has_adapter + sum(task.part != "protected" for task in self.tasks)

    @property
    def stage_ids(self) -> set[str]:
        """The ids under which the store holds its weights and statistics."""
        ids = {link.stage_id for link in self.links} | {one.holder for one in self.protected}
        return ids - {INITIAL}

    @cached_property
    def id(self) -> str:
        return ids.past_id(asdict(self))
