"""HippoRAG's index: a graph of entities over passages, searched by Personalized PageRank."""

from collections import Counter
from collections.abc import Sequence

import networkx as nx
import numpy as np
import torch
from scipy.sparse import csr_array

from olora_ray.backbone.embedder import Embedder
from olora_ray.methods.parts.extraction import Triple

_SYNONYMS = 0.8
"""Two entities get an edge if the cosine of their embeddings is above this."""
_DAMPING = 0.5


class Graph:
    """A graph whose nodes are entities, and whose edges are triples and pairs of synonyms."""

    def __init__(self, passages: Sequence[Sequence[Triple]], embed: Embedder) -> None:
        """Build the graph from the triples of each passage."""
        ends = [(n, triple[0], triple[2]) for n, own in enumerate(passages) for triple in own]
        names = sorted({name for _, *pair in ends for name in pair})
        self._embed, self._size = embed, len(passages)
        self._graph = nx.empty_graph(len(names))
        if not names:
            return
        self._vectors, node = embed(names), {name: n for n, name in enumerate(names)}
        edges = Counter[tuple[int, ...]](tuple(sorted((node[a], node[b]))) for _, a, b in ends)
        self._graph.add_weighted_edges_from((*edge, weight) for edge, weight in edges.items())
        for start in range(0, len(names), 1024):
            cosines = (self._vectors[start : start + 1024] @ self._vectors.T).triu(start + 1)
            for a, b in torch.nonzero(cosines > _SYNONYMS).tolist():
                weight = float(cosines[a, b]) + edges[start + a, b]
                self._graph.add_edge(start + a, b, weight=weight)
        places = np.array([(n, node[name]) for n, *pair in ends for name in pair]).T
        self._mentions = csr_array((np.ones(places.shape[1]), places), (self._size, len(names)))
        self._rarity = 1 / (self._mentions > 0).sum(axis=0)

    def scores(self, entities: Sequence[str]) -> np.ndarray:
        """Score each passage by the PageRank of its entities, for a walk that restarts at these."""
        if not (entities and len(self._graph)):
            return np.zeros(self._size)
        linked = (self._embed(entities) @ self._vectors.T).argmax(dim=1).tolist()
        seeds = {node: self._rarity[node] for node in linked}
        mass = nx.pagerank(self._graph, _DAMPING, seeds, nstart=seeds, tol=1e-10)
        scores: np.ndarray = self._mentions @ np.array([mass[node] for node in self._graph])
        return scores
