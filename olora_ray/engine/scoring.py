"""Score rows as greedy decoding would answer them. Exact match mostly takes one forward pass."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import StoppingCriteria

from olora_ray.backbone.batch import IGNORED, Batch, Rows, padded
from olora_ray.backbone.generation import until_end
from olora_ray.backbone.losses import token_losses
from olora_ray.backbone.model import Encoded, Model
from olora_ray.backbone.team import Team
from olora_ray.data.metrics import could_match, score_of
from olora_ray.domain.evaluation import EXACT, Answers, Evaluation, Metric
from olora_ray.domain.examples import Examples
from olora_ray.engine.batching import TokenBudget, lengths_of, share_of
from olora_ray.engine.memory import within_memory

_EXTRA_PASSES = 2
"""How many teacher-forced passes may extend an undecided answer before it is decoded."""
_LOGITS_AT_ONCE = 512
"""The most target tokens whose logits are held at once, for the loss of generated answers."""


@torch.no_grad()
def score(
    model: Model, examples: Examples, evaluation: Evaluation, team: Team, budget: TokenBudget
) -> Answers:
    """Answer and score rows. All workers call this together, and each gets all the answers."""
    model.network.eval()
    lengths = lengths_of(examples) + model.prompt_length
    share = share_of(np.arange(len(examples)), lengths, team.rank, team.size)

    def attempt(batches: list[Rows]) -> dict[int, tuple[str, float]]:
        results: dict[int, tuple[str, float]] = {}
        for rows in batches:
            results.update(zip(rows, _answer(model, examples, rows, evaluation), strict=True))
        return results

    shares = team.gather(within_memory(attempt, share, lengths, budget))
    by_row = {row: result for results in shares for row, result in results.items()}
    texts, losses = zip(*(by_row[row] for row in range(len(examples))), strict=True)
    valid, exact = None, Metric(unicode=evaluation.metric.unicode)
    if evaluation.scoring == "generate" and examples.options:
        valid = np.array([score_of(exact, text, examples.options) for text in texts], dtype=bool)
    right = list(map(examples.right_answers, range(len(examples))))
    correct = np.array(list(map(partial(score_of, exact), texts, right)), dtype=bool)
    scores = None
    if evaluation.metric.name != EXACT:
        scores = np.array(list(map(partial(score_of, evaluation.metric), texts, right)))
    whole = np.array(texts, dtype=object) if generates(examples, evaluation) else None
    loss = np.array(losses, dtype=np.float32)
    return Answers(np.array(examples.ids), correct, loss, valid, scores, whole)


def generates(examples: Examples, evaluation: Evaluation) -> bool:
    """Tell whether whole answers must be decoded. One pass can check only one right answer."""
    return evaluation.scoring == "generate" or (
        evaluation.scoring == "one_pass" and bool(examples.others)
    )


def _answer(
    model: Model, examples: Examples, rows: Rows, evaluation: Evaluation
) -> list[tuple[str, float]]:
    """Return for each row enough of its greedy answer to judge it, and its loss.

    Up to and including the first position where the argmax leaves the label, teacher forcing
    yields exactly what greedy decoding would. That settles a row, unless the text so far could
    still become another spelling of the label.
    """
    batch = Batch.of(examples, rows, model.device)
    encoded = model.encode(batch)
    if evaluation.scoring == "likeliest":
        return _likeliest(model, encoded, examples, rows)
    limit = evaluation.max_new_tokens
    if generates(examples, evaluation):
        texts = generate(model, encoded, limit)
        return list(zip(texts, _losses(model, encoded, batch), strict=True))
    logits = model.logits(encoded, batch.targets)
    losses = token_losses(logits, batch.targets).sum(dim=1) / batch.target_tokens
    starts = [
        _until_first_mistake(guess, examples.targets[row].tolist())[:limit]
        for guess, row in zip(logits.argmax(dim=-1).tolist(), rows, strict=True)
    ]
    texts = _continue_undecided(
        model, encoded, starts, [examples.answers[row] for row in rows], limit
    )
    return list(zip(texts, losses.tolist(), strict=True))


def _losses(model: Model, encoded: Encoded, batch: Batch) -> list[float]:
    """Return each row's mean loss, a few rows at a time so that their logits fit in memory."""
    lengths, losses = batch.target_tokens.tolist(), list[float]()
    size = max(_LOGITS_AT_ONCE // max(lengths), 1)
    for rows in (slice(start, start + size) for start in range(0, len(lengths), size)):
        targets = batch.targets[rows, : max(lengths[rows])]
        sums = token_losses(model.logits(encoded[rows], targets), targets).sum(dim=1)
        losses += (sums / batch.target_tokens[rows]).tolist()
    return losses


def _likeliest(
    model: Model, encoded: Encoded, examples: Examples, rows: Rows
) -> list[tuple[str, float]]:
    """Return each row's most probable option, and the loss of its right one.

    The end token is left out, since a model that never learned the task need not stop there.
    Options that differ only in their last token, like A to D, share one pass.
    """
    options = [tuple(tokens[:-1].tolist()) for tokens in examples.option_tokens]
    totals = torch.empty(len(rows), len(options), device=model.device)
    for start in dict.fromkeys(option[:-1] for option in options):
        targets = padded([[*start, IGNORED]] * len(rows)).to(model.device)
        scores = model.logits(encoded, targets).log_softmax(dim=-1)
        for index, option in enumerate(options):
            if option[:-1] == start:
                totals[:, index] = scores[:, range(len(option)), option].sum(dim=1)
    places = {option: index for index, option in enumerate(examples.options)}
    results = []
    for row, own in zip(rows, totals.cpu().numpy(), strict=True):
        right = places.get(examples.answers[row])
        loss = np.nan if right is None else -own[right] / len(options[right])
        results.append((examples.options[own.argmax()], float(loss)))
    return results


def _continue_undecided(
    model: Model, encoded: Encoded, starts: list[list[int]], answers: list[str], limit: int
) -> list[str]:
    """Continue each start of an answer for as long as it could still become the right one.

    Most are decided by the next token or two, for instance when the start is only a space. If the
    sources are already encoded, another teacher-forced pass finds that token for less than it costs
    `generate` to fill its cache.
    """
    starts = [until_end(start, model.end_tokens) for start in starts]
    texts = _texts(model, starts)

    def undecided(index: int) -> bool:
        ended = starts[index][-1] == model.tokenizer.eos_token_id or len(starts[index]) == limit
        return not ended and could_match(texts[index], answers[index])

    rows = list(filter(undecided, range(len(starts))))
    for _ in range(_EXTRA_PASSES if model.keeps_sources else 0):
        if not rows:
            break
        targets = padded([[*starts[row], IGNORED] for row in rows]).to(model.device)
        guesses = model.logits(encoded[rows], targets).argmax(dim=-1).tolist()
        for row, guess in zip(rows, guesses, strict=True):
            starts[row] = until_end([*starts[row], guess[len(starts[row])]], model.end_tokens)
            [texts[row]] = _texts(model, [starts[row]])
        rows = list(filter(undecided, rows))
    if rows:
        stop = _StopWhenWrong(model, [answers[row] for row in rows])
        rest = generate(model, encoded[rows], limit, stop)
        for row, text in zip(rows, rest, strict=True):
            texts[row] = text
    return texts


def generate(model: Model, encoded: Encoded, limit: int, *stops: StoppingCriteria) -> list[str]:
    """Return each row's answer under plain greedy decoding, of up to `limit` tokens."""
    return [text.strip() for text in _texts(model, model.generate(encoded, limit, *stops))]


class _StopWhenWrong(StoppingCriteria):
    """A criterion that stops each row as soon as it can no longer become its right answer."""

    def __init__(self, model: Model, answers: Sequence[str]) -> None:
        self._model, self._answers = model, answers

    def __call__(self, input_ids: Tensor, scores: Any, **kwargs: Any) -> Any:
        can_match = map(could_match, _texts(self._model, input_ids.tolist()), self._answers)
        return ~torch.tensor(list(can_match), device=input_ids.device)


def _until_first_mistake(guess: list[int], label: list[int]) -> list[int]:
    """Return the guessed tokens up to and including the first that differs from the label."""
    for index, token in enumerate(label):
        if guess[index] != token:
            return guess[: index + 1]
    return label


def _texts(model: Model, tokens: list[list[int]]) -> list[str]:
    texts: list[str] = model.tokenizer.batch_decode(tokens, skip_special_tokens=True)
    return texts
