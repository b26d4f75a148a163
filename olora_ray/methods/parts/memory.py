"""HippoRAG's memory: stored rows with their triples, and three ways to retrieve them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch

from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.examples import Examples
from olora_ray.domain.ids import seed_of
from olora_ray.methods.base import State
from olora_ray.methods.parts.extraction import Triple, extract
from olora_ray.methods.parts.stored_rows import read_rows, write_rows
from olora_ray.settings.declarations import Retrieval


@dataclass(frozen=True)
class Memory:
    """The stored rows of all tasks so far, each with its text and its triples."""

    rows: Examples = field(default_factory=lambda: Examples.of([], []))
    texts: Sequence[str] = ()
    triples: Sequence[Sequence[Triple]] = ()
    stages: Sequence[int] = ()
    """For each row, the stage that stored it, counted from 0."""

    @classmethod
    def read(cls, state: State) -> Self:
        index = json.loads(state["memory:index"].numpy().tobytes())
        return cls(read_rows("memory", state), **index)

    def state(self) -> State:
        index = json.dumps({"texts": self.texts, "triples": self.triples, "stages": self.stages})
        encoded = torch.tensor(list(index.encode()), dtype=torch.uint8)
        return write_rows("memory", self.rows) | {"memory:index": encoded}

    def added(
        self, rows: Examples, texts: Sequence[str], triples: Sequence[Sequence[Triple]]
    ) -> "Memory":
        """Return a memory that also holds the rows of one more stage."""
        return Memory(
            Examples.joined([self.rows, rows]),
            [*self.texts, *texts],
            [*self.triples, *triples],
            [*self.stages, *[max(self.stages, default=-1) + 1] * len(rows)],
        )

    def ranked(
        self, queries: Sequence[str], how: Retrieval, seed: int, model: Model, team: Team
    ) -> np.ndarray:
        """Rank the stored rows for each query, the best first: (queries, rows).

        Rows that the graph does not reach, or scores equally, are ranked by their cosine with the
        query.
        """
        if how == "random":
            draws = (np.random.default_rng(seed_of(seed, query)) for query in queries)
            return np.stack([draw.permutation(len(self.rows)) for draw in draws])
        embed = model.embedder()
        cosines = (embed(queries) @ embed(self.texts).T).numpy()
        mass = np.zeros_like(cosines)
        if how == "graph":
            from olora_ray.methods.parts.graph import Graph  # Only this needs networkx and SciPy.

            graph, found = Graph(self.triples, embed), extract(model.extractor(), team, queries)
            mass = np.stack([graph.scores(query.entities) for query in found])
        ranks: np.ndarray = team.broadcast(np.lexsort([-cosines, -mass.round(9)]))
        return ranks
