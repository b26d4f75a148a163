"""Turn rows into tokens, cut to fit the model."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from olora_ray.data.metrics import normalise
from olora_ray.data.prompts import END, Frame, frame_of
from olora_ray.data.tasks import Row, Task
from olora_ray.domain.evaluation import EXACT
from olora_ray.domain.examples import Examples, Tokens
from olora_ray.settings.declarations import PromptSettings
from olora_ray.utils.errors import InputError, quote

_MIN_ROW_TOKENS = 8
_CHARACTERS_AT_ONCE = 200_000  # A tokenizer takes about 60 bytes for each.

log = logging.getLogger(__name__)


class _Encoding(NamedTuple):
    """The tokens of one text."""

    tokens: Tokens
    ordinary: NDArray[np.bool_]
    """True for each token that is not a special one."""
    ends: NDArray[np.int64]
    """Where in its text each token ends, in characters."""


def tokenise(
    task: Task,
    rows: Sequence[Row],
    tokenizer: Any,
    settings: PromptSettings,
    *,
    decoder_only: bool = False,
    scored: bool = True,
    chat: Frame | None = None,
) -> Examples:
    """Put rows into their task's prompt and tokenise them.

    Args:
        scored: check that the model can give each answer in full. Rows that are only trained on
            need no such check.
        chat: the chat template to put the prompt into, if any.
    """
    before, after = frame_of(task, settings.name_dataset, chat)
    if decoder_only and not chat:  # The space before the answer belongs to its first token.
        after = after.rstrip(" ")
    _check_room(task, len(tokenizer(before + after, verbose=False).input_ids), settings)
    labels = sorted({*task.options, *(row.label for row in rows)})
    spelt = dict(zip(labels, _answers(labels, tokenizer, decoder_only, chat), strict=True))
    if scored and task.metric == EXACT:
        _check_answers(task, rows, spelt, tokenizer, settings.max_target_tokens)
    limit, end = settings.max_target_tokens, tokenizer.eos_token_id
    targets = {k: np.array([*own[:-1][: limit - 1], end], np.int32) for k, own in spelt.items()}
    table = _permutation(tokenizer, task.permutation) if task.permutation else None
    sources, spans, truncated = [], [], 0
    for chunk in _chunks([row.text for row in rows]):
        passages = [task.passage_span(text) for text in chunk]
        marks = [
            [len(before) + place for place in (0, *passage, len(text))]
            for text, passage in zip(chunk, passages, strict=True)
        ]
        encodings = _encoded(
            tokenizer, [before + t + after for t in chunk], marks, special=not chat
        )
        for encoding, own in zip(encodings, marks, strict=True):
            tokens, span = _fit(encoding, own, settings)
            if table is not None:
                tokens[slice(*span)] = table[tokens[slice(*span)]]
            # The answer goes on from the prompt, which therefore must not end.
            sources.append(
                tokens[:-1] if decoder_only and not chat and tokens[-1] == end else tokens
            )
            spans.append(span)
            truncated += len(tokens) < len(encoding.tokens)
    return Examples(
        ids=tuple(row.id for row in rows),
        sources=tuple(sources),
        targets=tuple(targets[row.label] for row in rows),
        answers=tuple(row.label for row in rows),
        options=task.options,
        option_tokens=tuple(targets[option] for option in task.options),
        spans=tuple(spans),
        others=tuple(row.others for row in rows) if any(row.others for row in rows) else (),
        truncated=truncated,
    )


def _chunks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield the texts in parts that the tokenizer can take without much memory."""
    start = size = 0
    for index, text in enumerate(texts, 1):
        size += len(text) + 500  # For the prompt around it.
        if size >= _CHARACTERS_AT_ONCE or index == len(texts):
            yield texts[start:index]
            start, size = index, 0


def _encoded(
    tokenizer: Any, texts: Sequence[str], marks: Sequence[Sequence[int]], *, special: bool
) -> Iterator[_Encoding]:
    """Tokenise texts, and find where each token ends.

    Some tokenizers keep no offsets. Then `ends` only tell on which side of each of the text's
    `marks` a token lies.
    """
    options = {"add_special_tokens": special, "return_special_tokens_mask": True, "verbose": False}
    found = tokenizer(list(texts), return_attention_mask=False, **options)
    for index, (text, places) in enumerate(zip(texts, marks, strict=True)):
        ordinary = np.array(found.special_tokens_mask[index]) == 0
        if found.encodings:
            ends = np.array([end for _, end in found.encodings[index].offsets])
        else:
            counts = [len(tokenizer.tokenize(text[:place].rstrip(" "))) for place in places]
            ends = np.array([*places, len(text) + 1])[np.searchsorted(counts, ordinary.cumsum())]
        yield _Encoding(np.array(found.input_ids[index], np.int32), ordinary, ends)


def _fit(
    encoding: _Encoding, marks: Sequence[int], settings: PromptSettings
) -> tuple[Tokens, tuple[int, int]]:
    """Cut a prompt to `max_source_tokens`. Return its tokens, and the span of the row's text.

    Tokens are dropped from the end of the passage first, and only then from the end of the row.

    Args:
        marks: in characters, the row's start, its passage's start and end, and the row's end.
    """
    (tokens, ordinary, ends), (start, first, last, end) = encoding, marks
    in_row = ordinary & (ends > start) & (ends <= end)
    if (excess := len(tokens) - settings.max_source_tokens) > 0:
        expendable = np.flatnonzero(ordinary)
        if settings.truncation == "passage":
            in_passage = in_row & (ends > first) & (ends <= last)
            parts = ordinary & ~in_row, in_row & ~in_passage, in_passage
            expendable = np.concatenate([np.flatnonzero(part) for part in parts])
        tokens, in_row = np.delete(tokens, cut := expendable[-excess:]), np.delete(in_row, cut)
    begin = int(in_row.argmax())
    return tokens, (begin, begin + int(in_row.sum()))


def _permutation(tokenizer: Any, number: int) -> Tokens:
    """Return a table that maps each token to another. Special tokens map to themselves."""
    table = np.arange(len(tokenizer), dtype=np.int32)
    ordinary = np.setdiff1d(table, tokenizer.all_special_ids)
    # Unlike its newer generators, this one of NumPy's never changes between versions.
    table[ordinary] = np.random.RandomState(number).permutation(ordinary)
    return table


def _check_room(task: Task, frame: int, settings: PromptSettings) -> None:
    if settings.max_source_tokens < frame + _MIN_ROW_TOKENS:
        raise InputError(
            f"max_source_tokens is {settings.max_source_tokens}, but the instruction and options "
            f"of {task.name} alone take {frame} tokens.\n"
            f"Set it to at least {frame + _MIN_ROW_TOKENS}, to leave room for the row. A task "
            "file can leave out the options, with `list_labels: false` or `answers: text`."
        )


def _answers(
    labels: list[str], tokenizer: Any, decoder_only: bool, chat: Frame | None
) -> Iterator[list[int]]:
    """Yield the tokens of each label, with an end token.

    For a decoder-only model they are the tokens that the label has when it follows the prompt.
    """
    end, plain = tokenizer.eos_token_id, partial(tokenizer.encode, add_special_tokens=False)
    for chunk in _chunks(labels):
        if chat:
            lead = plain(chat[1])
            for label in chunk:
                whole = plain(chat[1] + label, verbose=False)
                # If one token spans the template's end and the label, tokenise the label alone.
                yield [*(whole[len(lead) :] if whole[: len(lead)] == lead else plain(label)), end]
        elif decoder_only:
            texts, marks = [f"{END} {label}" for label in chunk], [[len(END)]] * len(chunk)
            for own in _encoded(tokenizer, texts, marks, special=False):
                yield [*own.tokens[own.ends > len(END)].tolist(), end]
        else:
            for tokens in tokenizer(text_target=list(chunk), verbose=False).input_ids:
                yield tokens if tokens[-1:] == [end] else [*(t for t in tokens if t != end), end]


def _check_answers(
    task: Task, rows: Sequence[Row], answers: dict[str, list[int]], tokenizer: Any, limit: int
) -> None:
    """Refuse a label that the model cannot give. For such a free-text answer, only warn."""
    spellings = tokenizer.batch_decode(list(answers.values()), skip_special_tokens=True)
    hopeless = {}
    for (label, tokens), spelt in zip(answers.items(), spellings, strict=True):
        if len(tokens) > limit:
            hopeless[label] = f"takes {len(tokens)} tokens, but max_target_tokens is {limit}"
        elif normalise(spelt, task.unicode) != normalise(label, task.unicode):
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
