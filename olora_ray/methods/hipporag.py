"""HippoRAG (Gutiérrez et al., 2024, arXiv 2405.14831), as a memory of the earlier tasks' rows.

Some rows of each task are stored, and indexed by a graph of their entities. The memory picks
either rows to replay while one LoRA learns each task in turn, or demonstrations to put before a
row that is answered, in which case no weight is trained at all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import get_args

import numpy as np
import torch
from torch import nn

from olora_ray.domain.evaluation import Diagnostic
from olora_ray.domain.examples import Examples, Tokens
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Probe, State, trained_entries
from olora_ray.methods.parts.extraction import extract
from olora_ray.methods.parts.grafts import count
from olora_ray.methods.parts.memory import Memory
from olora_ray.methods.parts.stored_rows import replayed_count
from olora_ray.methods.seqft import SeqFT
from olora_ray.settings.declarations import Retrieval, StageSettings

_RETRIEVALS: tuple[Retrieval, ...] = get_args(Retrieval)


class HippoRAG(SeqFT):
    """A state holds the memory and, under `memory_use=replay`, the LoRA.

    Two more entries are counts. `triples` holds how many triples were valid, and how many were
    attempted. `reading` says how to answer: the number of demonstrations, the index of the way to
    retrieve them, and the seed.
    """

    @staticmethod
    def in_effect(settings: StageSettings, position: int) -> StageSettings:
        if settings.memory_use == "replay":
            return replace(settings, demonstrations=StageSettings.demonstrations)
        names = "memory_use", "memory_rows", "retrieval", "demonstrations"
        return StageSettings(**{name: getattr(settings, name) for name in names})

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int:
        return trained_entries(network, settings) if settings.memory_use == "replay" else 0

    @staticmethod
    def phases(stage: Stage, earlier: int) -> Sequence[Stage]:
        return [stage] if stage.settings.memory_use == "replay" else []

    @staticmethod
    def replayed_rows(settings: StageSettings, earlier: Sequence[int]) -> int:
        stored = sum(min(rows, settings.memory_rows) for rows in earlier)
        return min(replayed_count(settings.replay_share, sum(earlier)), stored)

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        super().begin(history, stage)
        self._stage, self._memory = stage, Memory.read(history[-1]) if history else Memory()
        self._old_rows = int(history[-1]["rows_seen"]) if history else 0

    def rows(self, examples: Examples) -> Examples:
        """Add old rows to replay.

        The new rows that will be stored are the queries. They take turns, and each picks its best
        match that is not yet taken.
        """
        settings, picks = self._stage.settings, np.zeros(0, np.int64)
        if wanted := replayed_count(settings.replay_share, self._old_rows):
            queries = self._texts(_rows_to_store(examples, self._stage))
            how, seed = settings.retrieval, self._stage.seed_for("retrieval")
            ranks = self._memory.ranked(queries, how, seed, self.model, self.team)
            picks = np.array(list(dict.fromkeys(ranks.T.flat))[:wanted])
        self._picks, self._new_rows = picks, len(examples)
        return Examples.joined([examples, self._memory.rows.subset(picks)])

    def end(self) -> Learned:
        lora = super().end()
        added = 0 if self._old_rows else count(lora.state) - 1
        state = lora.state | {
            "rows_seen": torch.tensor([self._old_rows + self._new_rows]),
            "replayed": torch.from_numpy(self._picks),
        }
        facts = {"replayed_rows": len(self._picks), "added_parameters": added}
        return replace(lora, state=state, facts=facts)

    def consolidate(self, history: Sequence[State], stage: Stage, examples: Examples) -> State:
        settings, kept = stage.settings, _rows_to_store(examples, stage)
        texts, found = self._texts(kept), []
        if settings.retrieval == "graph":
            found = extract(self.model.extractor(), self.team, texts)
        triples = [row.triples for row in found] or [[]] * len(kept)
        old = Memory.read(history[-2]) if len(history) > 1 else Memory()
        shown = settings.demonstrations if settings.memory_use == "demonstrations" else 0
        return old.added(kept, texts, triples).state() | {
            "triples": torch.tensor([sum(map(len, triples)), sum(row.attempts for row in found)]),
            "reading": torch.tensor([shown, _RETRIEVALS.index(settings.retrieval), stage.seed]),
        }

    def facts(self, state: State) -> dict[str, int]:
        stages = Memory.read(state).stages
        return {"stored_rows": stages.count(stages[-1])}

    def answering(self, history: Sequence[State], examples: Examples) -> Iterator[Examples]:
        self.restore(history)
        if not history or not history[-1]["reading"][0]:
            yield examples
            return
        stored, picks = Memory.read(history[-1]).rows, self._shown(history[-1], examples)
        sources = [
            self._with_demonstrations(source, stored.subset(own[::-1]))
            for source, own in zip(examples.sources, picks, strict=True)
        ]
        yield replace(examples, sources=tuple(sources), spans=())

    def inspect(self, history: Sequence[State], probe: Probe) -> list[Diagnostic]:
        state, memory = history[-1], Memory.read(history[-1])
        valid, attempts = state["triples"].tolist()
        found = [Diagnostic("valid triples", 100 * valid / attempts)] if attempts else []
        picks = state["replayed"].numpy() if "replayed" in state else None
        if picks is None:
            picks = self._shown(state, probe.examples)
            pairs = zip(probe.examples.targets, picks, strict=True)
            same = [np.array_equal(memory.rows.targets[n], own) for own, ns in pairs for n in ns]
            found.append(Diagnostic("hits with the right answer", 100 * float(np.mean(same))))
        origins = np.array(memory.stages)[picks]
        if origins.size:
            shares = np.bincount(origins.flat, minlength=max(memory.stages) + 1) / origins.size
            found += [Diagnostic("retrieved from", share, n) for n, share in enumerate(shares, 1)]
        return found

    def _shown(self, state: State, examples: Examples) -> np.ndarray:
        """Pick the stored rows to show before each row, best first: (rows, demonstrations)."""
        shown, way, seed = state["reading"].tolist()
        queries = self._texts(examples)
        ranks = Memory.read(state).ranked(queries, _RETRIEVALS[way], seed, self.model, self.team)
        return ranks[:, :shown]

    def _with_demonstrations(self, source: Tokens, rows: Examples) -> Tokens:
        tokenizer = self.model.tokenizer
        pairs = zip(rows.sources, rows.targets, strict=True)
        if not self.model.network.config.is_encoder_decoder:
            # The demonstrations keep their end tokens, which show the model where to stop.
            return np.concatenate([*chain(*pairs), source])
        gap = tokenizer("\n\n", add_special_tokens=False).input_ids
        shown = np.concatenate([[*row, *answer, *gap] for row, answer in pairs])
        marks = [tokenizer.bos_token_id, tokenizer.eos_token_id]
        start = 1 if source[0] == tokenizer.bos_token_id else 0
        return np.insert(source, start, [token for token in shown if token not in marks])

    def _texts(self, examples: Examples) -> list[str]:
        return [self.model.text(examples.passage(row)) for row in range(len(examples))]


def _rows_to_store(examples: Examples, stage: Stage) -> Examples:
    """Choose the rows of a task that go into the memory."""
    order = np.random.default_rng(stage.seed_for("memory")).permutation(len(examples))
    return examples.subset(order[: stage.settings.memory_rows])
