"""LFPT5 (Qin and Joty, 2022, arXiv 2110.07298).

One soft prompt learns to answer rows and, on a task's cue, to write them. Before a new task it
writes rows of the earlier ones, which are shuffled in:

    loss = cross-entropy + generation_weight · cross-entropy of writing the row
           + λ1 · KL(previous prompt ‖ prompt), on the written rows alone
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.global_state import seed_generators
from olora_ray.backbone.layers import embedding_width
from olora_ray.backbone.losses import divergences, token_losses
from olora_ray.domain.examples import Examples, Tokens
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, State
from olora_ray.methods.parts.optimizers import adafactor
from olora_ray.methods.parts.prompts import OnePrompt, sampled_words
from olora_ray.methods.parts.samples import LONGEST_TEXT, Frame
from olora_ray.methods.parts.stored_rows import replayed_count
from olora_ray.settings.declarations import StageSettings

_TOP_K = 64
_AT_ONCE = 16
"""Samples are written in batches of this size, so they do not depend on the number of workers."""


class LFPT5(Method):
    """A state holds the prompt, and the `Frame` from which its task's rows can be written."""

    can_shard = False  # Adafactor factors its statistics by a matrix's rows and columns.

    @staticmethod
    def in_effect(settings: StageSettings, position: int) -> StageSettings:
        if position > 1:
            return settings
        return replace(settings, lambda1=0.0, replay_share=StageSettings.replay_share)

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int:
        return settings.prompt_length * embedding_width(network)

    @classmethod
    def prompt_tokens(cls, settings: StageSettings, stages: int) -> int:
        return settings.prompt_length

    @staticmethod
    def replayed_rows(settings: StageSettings, earlier: Sequence[int]) -> int:
        """Count the rows that it tries to write. The malformed ones among them are dropped."""
        return sum(replayed_count(settings.replay_share, rows) for rows in earlier)

    def restore(self, history: Sequence[State]) -> None:
        device = self.model.device
        self.model.soft_prompt = OnePrompt(device, history[-1]["prompt"]) if history else None

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        length, seed = stage.settings.prompt_length, stage.seed_for("prompt")
        start = history[-1]["prompt"] if history else sampled_words(self.model, length, seed)
        self._previous = OnePrompt(self.model.device, start)
        self.model.soft_prompt = self._prompt = OnePrompt(self.model.device, start, trainable=True)
        self._stage, self._frames = stage, list(map(Frame.read, history))
        self._separator = self._tokens("Answer:")

    def rows(self, examples: Examples) -> Examples:
        written, asked = self._written_rows()
        self._facts = {"replayed_rows": len(written), "malformed_rows": asked - len(written)}
        self._own_rows, task = len(examples), len(self._frames)
        self._frames.append(Frame.of(examples))
        own = zip(examples.sources, examples.targets, strict=True)
        tasks, sources, targets = zip(*((task, *row) for row in own), *written, strict=True)
        cues = [self._cue(index) for index in range(len(self._frames))]
        rows = zip((self._frames[task] for task in tasks), sources, targets, strict=True)
        samples = [frame.sample(*row, self._separator) for frame, *row in rows]
        self._writing = Examples.of([cues[task] for task in tasks], samples)
        return Examples.of(sources, targets)

    def optimizer(self, parameters: list[nn.Parameter], rate: float) -> torch.optim.Optimizer:
        return adafactor(parameters, rate)

    def strengths(self, settings: StageSettings) -> tuple[float, float]:
        return settings.lambda1, settings.generation_weight

    def losses(self, batch: Batch) -> Sequence[Tensor]:
        logits = self.model.forward(batch)
        divergence = logits.new_zeros(())
        if len(written := np.flatnonzero(batch.rows >= self._own_rows)):
            with self.model.inference():
                old = self.model.forward(batch, self._previous(batch))
            divergence = divergences(old, logits, batch.targets)[written].sum()
        asked = Batch.of(self._writing, batch.rows, self.model.device)
        writing = token_losses(self.model.forward(asked), asked.targets).sum(dim=1)
        writing = (writing * batch.target_tokens / asked.target_tokens).sum()
        return [token_losses(logits, batch.targets).sum(), divergence, writing]

    def end(self) -> Learned:
        prompt = self._prompt.trained()
        change = float((prompt - self._previous.trained()).norm())
        return Learned({"prompt": prompt, **self._frames[-1].state()}, change, facts=self._facts)

    def _written_rows(self) -> tuple[list[tuple[int, Tokens, Tokens]], int]:
        """Write rows of the old tasks. Return the well-formed ones, and how many were asked for.

        A row is the index of its task, its source and its target.
        """
        share = self._stage.settings.replay_share
        counts = [replayed_count(share, frame.rows) for frame in self._frames]
        batches = [
            (task, start, min(_AT_ONCE, count - start))
            for task, count in enumerate(counts)
            for start in range(0, count, _AT_ONCE)
        ]
        own = {key: self._write(*key) for key in batches[self.team.rank :: self.team.size]}
        done = {key: rows for part in self.team.gather(own) for key, rows in part.items()}
        return [(key[0], *row) for key in batches for row in done[key]], sum(counts)

    def _write(self, task: int, start: int, count: int) -> list[tuple[Tokens, Tokens]]:
        frame, cues = self._frames[task], [self._cue(task)] * count
        batch = Batch.of(Examples.of(cues, cues), np.arange(count), self.model.device)
        limit = LONGEST_TEXT + len(self._separator) + frame.longest_label
        seed_generators(self.model.device, self._stage.seed_for("samples", task, start))
        with self.model.inference():
            samples = self.model.generate(self.model.encode(batch), limit, top_k=_TOP_K)
        end = self.model.tokenizer.eos_token_id
        return [row for sample in samples if (row := frame.row(sample, self._separator, end))]

    def _cue(self, task: int) -> Tokens:
        """Return the source that asks the model to write a row of a task."""
        return self._frames[task].around(self._tokens(f"Write an example of task {task + 1}."))

    def _tokens(self, text: str) -> list[int]:
        tokens: list[int] = self.model.tokenizer(text, add_special_tokens=False).input_ids
        return tokens
