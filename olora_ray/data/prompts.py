"""The benchmark's prompt, and how it is made to fit the model."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from olora_ray.data.catalogue import Row, Task
from olora_ray.declarations import PromptSettings
from olora_ray.errors import InputError, quote
from olora_ray.matching import normalise
from olora_ray.recipe import Examples, Tokens

_END = "\nAnswer:"
_MIN_ROW_TOKENS = 8

log = logging.getLogger(__name__)


def prompt(task: Task, text: str, name_dataset: bool = True) -> str:
    names = [f"Task:{task.family}", f"Dataset:{task.shown_as or task.name}"]
    lines = names if name_dataset and task.named else []
    if task.instruction:
        lines.append(task.instruction)
    if task.options and task.lists_options:
        lines.append(f"Option: {', '.join(task.options)} ")
    return "\n".join([*lines, text]) + _END


def tokenise(
    task: Task,
    rows: Sequence[Row],
    tokenizer: Any,
    settings: PromptSettings,
    *,
    decoder_only: bool = False,
    scored: bool = True,
) -> Examples:
    """Rows that are never `scored` may have answers that the model cannot give in full."""
    _check_room(task, tokenizer, settings)
    labels = sorted({*task.options, *(row.label for row in rows)})
    spelt = dict(zip(labels, _answers(labels, tokenizer, decoder_only), strict=True))
    if scored:
        _check_answers(task, rows, spelt, tokenizer, settings.max_target_tokens)
    targets = {
        label: np.array(tokens[: settings.max_target_tokens], dtype=np.int32)
        for label, tokens in spelt.items()
    }
    prompts = [prompt(task, row.text, settings.name_dataset) for row in rows]
    encoded = tokenizer(prompts, verbose=False).encodings
    fitted = [
        _fit(task, row.text, len(text) - len(_END) - len(row.text), encoding, settings)
        for row, text, encoding in zip(rows, prompts, encoded, strict=True)
    ]
    sources, spans = [tokens for tokens, _ in fitted], tuple(span for _, span in fitted)
    if task.permutation:
        table = _permutation(tokenizer, task.permutation)
        for source, (start, end) in fitted:
            source[start:end] = table[source[start:end]]
    if decoder_only:  # The answer goes on from the prompt, which therefore must not end.
        sources = [row[:-1] if row[-1] == tokenizer.eos_token_id else row for row in sources]
    return Examples(
        ids=tuple(row.id for row in rows),
        sources=tuple(sources),
        targets=tuple(targets[row.label] for row in rows),
        answers=tuple(row.label for row in rows),
        options=task.options,
        option_tokens=tuple(targets[option] for option in task.options),
        spans=spans,
    )


def _fit(
    task: Task, text: str, start: int, encoding: Any, settings: PromptSettings
) -> tuple[Tokens, tuple[int, int]]:
    """The tokens that fit, and the span of those that are the row's.

    They are dropped from the end of the passage, and only then from the end of the row.

    Args:
        start: where `text` begins in the prompt, in characters.
    """
    tokens = np.array(encoding.ids, dtype=np.int32)
    ends = np.array([end for _, end in encoding.offsets]) - start
    ordinary = np.array(encoding.special_tokens_mask) == 0
    in_row = ordinary & (ends > 0) & (ends <= len(text))
    if (excess := len(tokens) - settings.max_source_tokens) > 0:
        expendable = np.flatnonzero(ordinary)
        if settings.truncation == "passage":
            first, last = task.passage_span(text)
            in_passage = in_row & (ends > first) & (ends <= last)
            parts = ordinary & ~in_row, in_row & ~in_passage, in_passage
            expendable = np.concatenate([np.flatnonzero(part) for part in parts])
        tokens, in_row = (np.delete(column, expendable[-excess:]) for column in (tokens, in_row))
    begin = int(in_row.argmax())
    return tokens, (begin, begin + int(in_row.sum()))


def _permutation(tokenizer: Any, number: int) -> Tokens:
    """A new token for each. Special ones stay."""
    table = np.arange(len(tokenizer), dtype=np.int32)
    ordinary = np.setdiff1d(table, tokenizer.all_special_ids)
    # Unlike its newer generators, this one of NumPy's never changes between versions.
    table[ordinary] = np.random.RandomState(number).permutation(ordinary)
    return table


def _check_room(task: Task, tokenizer: Any, settings: PromptSettings) -> None:
    frame = len(tokenizer(prompt(task, "", settings.name_dataset), verbose=False).input_ids)
    if settings.max_source_tokens < frame + _MIN_ROW_TOKENS:
        raise InputError(
            f"max_source_tokens is {settings.max_source_tokens}, but the instruction and options "
            f"of {task.name} alone take {frame} tokens.\n"
            f"Set it to at least {frame + _MIN_ROW_TOKENS}, to leave room for the row. A task "
            "file can leave out the options, with `list_labels: false` or `answers: text`."
        )


def _answers(labels: list[str], tokenizer: Any, decoder_only: bool) -> list[list[int]]:
    """With their end token. A decoder-only model gets the tokens that follow "Answer:"."""
    if not decoder_only:
        return list(tokenizer(text_target=labels, verbose=False).input_ids)
    texts = [f"{_END} {label}" for label in labels]
    return [
        [token for token, (_, end) in zip(text.ids, text.offsets, strict=True) if end > len(_END)]
        + [tokenizer.eos_token_id]
        for text in tokenizer(texts, add_special_tokens=False, verbose=False).encodings
    ]


def _check_answers(
    task: Task, rows: Sequence[Row], answers: dict[str, list[int]], tokenizer: Any, limit: int
) -> None:
    """A label that the model cannot give is refused. In free text, it only counts as wrong."""
    spellings = tokenizer.batch_decode(list(answers.values()), skip_special_tokens=True)
    hopeless = {}
    for (label, tokens), spelt in zip(answers.items(), spellings, strict=True):
        if len(tokens) > limit:
            hopeless[label] = f"takes {len(tokens)} tokens, but max_target_tokens is {limit}"
        elif normalise(spelt) != normalise(label):
            hopeless[label] = f"is spelt {quote(spelt)} by the model's tokenizer"
    for label in task.options:
        if label in hopeless:
            raise InputError(
                f"{task.name}: label {quote(label)} {hopeless[label]}, so no answer could be "
                "right.\nRename it under `labels` in a task file, or change the setting or model."
            )
    if lost := [row.label for row in rows if row.label in hopeless]:
        log.warning(
            "warning: %s: %d of %d answers can never be right. For one, %s %s.",
            *(task.name, len(lost), len(rows), quote(lost[0]), hopeless[lost[0]]),
        )
