"""Replay: a random share of each task's rows is kept, and shuffled in with every later task."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, State
from olora_ray.methods.parts.stored_rows import read_rows, replayed_count, write_rows
from olora_ray.methods.seqft import SeqFT
from olora_ray.settings.declarations import StageSettings


class Replay(SeqFT):
    """SeqFT whose state also holds the kept rows of all tasks so far."""

    @staticmethod
    def replayed_rows(settings: StageSettings, earlier: Sequence[int]) -> int:
        return sum(replayed_count(settings.replay_share, rows) for rows in earlier)

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        super().begin(history, stage)
        self._buffer = _buffer(history)

    def rows(self, examples: Examples) -> Examples:
        return Examples.joined([examples, self._buffer])

    def end(self) -> Learned:
        return replace(super().end(), facts={"replayed_rows": len(self._buffer)})

    def consolidate(self, history: Sequence[State], stage: Stage, examples: Examples) -> State:
        count = replayed_count(stage.settings.replay_share, len(examples))
        kept = np.random.default_rng(stage.seed_for("buffer")).permutation(len(examples))[:count]
        return write_rows("buffer", Examples.joined([_buffer(history[:-1]), examples.subset(kept)]))


def _buffer(history: Sequence[State]) -> Examples:
    return read_rows("buffer", history[-1]) if history else Examples.of([], [])
