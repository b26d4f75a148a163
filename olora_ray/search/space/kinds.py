"""A search space with several kinds of constraint, each of which has ranges of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from olora_ray.methods.forms import OLORA
from olora_ray.runs.settings import Settings
from olora_ray.search.space.ranges import KIND, SEPARATOR, Choice, Point, Range
from olora_ray.search.space.space import Space


@dataclass(frozen=True)
class BranchedSpace(Space):
    """A space with a branch for each kind. `base` and `rules` hold what the kinds share."""

    kinds: dict[str, Space] = field(kw_only=True)

    @property
    def branches(self) -> dict[str, Space]:
        return self.kinds

    def kind_of(self, settings: Settings) -> Space:
        def fit(kind: Space) -> tuple[bool, int]:
            # A rival may lie outside every kind. It belongs to the one whose form is most like its.
            usual = kind.settings({})
            alike = sum(getattr(settings, key) == getattr(usual, key) for key in OLORA)
            return kind.contains(settings), alike

        return max(self.kinds.values(), key=fit)

    def identity(self) -> tuple[object, ...]:
        return tuple((name, *kind.identity()) for name, kind in self.kinds.items())

    def without_naming(self, keys: tuple[str, ...]) -> Space:
        kinds = {name: kind.without_naming(keys) for name, kind in self.kinds.items()}
        return replace(self, unnamed=keys, kinds=kinds)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for kind in self.kinds.values() for name in kind.names))

    def contains(self, settings: Settings) -> bool:
        return any(kind.contains(settings) for kind in self.kinds.values())

    def is_constant(self, settings: Settings) -> bool:
        return self.kind_of(settings).is_constant(settings)

    def ladder(self) -> list[Point]:
        """Return the first constant of each kind."""
        return [self._point(name, kind.ladder()[0]) for name, kind in self.kinds.items()]

    def dimensions(self, *, tied: bool = False) -> dict[str, Range]:
        return {KIND: self._choice} | {
            f"{name}{SEPARATOR}{dimension}": span
            for name, kind in self.kinds.items()
            for dimension, span in kind.dimensions(tied=tied).items()
        }

    def settings(self, point: Point) -> Settings:
        name = self._choice.value(point.get(KIND, 0))
        prefix = name + SEPARATOR
        own = {key.removeprefix(prefix): u for key, u in point.items() if key.startswith(prefix)}
        return self.kinds[name].settings(own)

    def extremes(self) -> Iterator[Settings]:
        for kind in self.kinds.values():
            yield from kind.extremes()

    def locate(self, settings: Settings) -> Point | None:
        points = ((name, kind.locate(settings)) for name, kind in self.kinds.items())
        return next((self._point(name, own) for name, own in points if own is not None), None)

    @property
    def _choice(self) -> Choice:
        return Choice(tuple(self.kinds))

    def _point(self, name: str, own: Point) -> Point:
        """Turn a point of one kind into a point of the whole space."""
        prefixed = {f"{name}{SEPARATOR}{key}": unit for key, unit in own.items()}
        return {KIND: self._choice.unit(name) or 0.0} | prefixed
