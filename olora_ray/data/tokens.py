"""Turn rows into tokens, cut to fit the model."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from olora_ray.data.chats import shorter_chats
from olora_ray.data.prompts import END, Frame, frame_of, in_roles
from olora_ray.data.readers.nested import tidy, transcript
from olora_ray.data.tasks import Row, Task, Turn
from olora_ray.domain.examples import Examples, Lengths, Tokens
from olora_ray.settings.declarations import PromptSettings

_CHARACTERS_AT_ONCE = 200_000  # A tokenizer takes about 60 bytes for each.


class _Encoding(NamedTuple):
    """The tokens of one text."""

    tokens: Tokens
    ordinary: NDArray[np.bool_]
    """True for each token that is not a special one."""
    ends: NDArray[np.int64]
    """Where in its text each token ends, in characters."""


class _Prompt(NamedTuple):
    """A row's whole prompt."""

    text: str
    marks: tuple[int, ...]
    """In characters: the row's start, the start and end of what may be cut, and the row's end."""


def tokenise(
    task: Task,
    rows: Sequence[Row],
    tokenizer: Any,
    settings: PromptSettings,
    *,
    decoder_only: bool = False,
    chat: Frame | None = None,
) -> Examples:
    """Put rows into their task's prompt, and tokenise them. `lengths` tells what had to be cut.

    Args:
        chat: what the model's chat template puts around a prompt, if that is used.
    """
    prompter = _Prompter(task, tokenizer, settings, decoder_only, chat)
    labels = sorted({*task.options, *(row.label for row in rows)})
    spelt = dict(zip(labels, _answers(labels, tokenizer, decoder_only, chat), strict=True))
    limit, end = settings.max_target_tokens, tokenizer.eos_token_id
    targets = {k: np.array([*own[:-1][: limit - 1], end], np.int32) for k, own in spelt.items()}
    table = _permutation(tokenizer, task.permutation) if task.permutation else None
    sources, spans, truncated, longest, needed = [], [], 0, 0, 0
    for row, (whole, tokens, span, least) in zip(rows, prompter.fitted(rows), strict=True):
        if table is not None:
            tokens[slice(*span)] = table[tokens[slice(*span)]]
        # The answer goes on from the prompt, which therefore must not end.
        sources.append(tokens[:-1] if decoder_only and not chat and tokens[-1] == end else tokens)
        spans.append(span)
        truncated += len(tokens) < whole or len(spelt[row.label]) > limit
        longest, needed = max(longest, whole), max(needed, least)
    frame = len(tokenizer("".join(prompter.frame), verbose=False).input_ids)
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
        lengths=Lengths(
            frame=frame,
            prompt=max(longest, frame + Lengths.FEWEST_OF_A_PASSAGE),
            answer=max(map(len, spelt.values()), default=0),
            needed=needed,
            cut_answers={label: len(own) for label, own in spelt.items() if len(own) > limit},
        ),
    )


@dataclass(frozen=True)
class _Prompter:
    """Makes the tokens of one task's prompts."""

    task: Task
    tokenizer: Any
    settings: PromptSettings
    decoder_only: bool
    chat: Frame | None

    @cached_property
    def frame(self) -> Frame:
        before, after = frame_of(self.task, self.settings.name_dataset, self.chat)
        # The space before a decoder's answer belongs to its first token.
        return before, after.rstrip(" ") if self.decoder_only and not self.chat else after

    def fitted(self, rows: Sequence[Row]) -> Iterator[tuple[int, Tokens, tuple[int, int], int]]:
        """Yield for each row the length of its whole prompt, and then what `_fit` returns."""
        drops_turns = self.task.by_turns and self.settings.truncation == "passage"
        for part in _chunks([row.text for row in rows]):
            prompts = [self._prompt(row.text, row.turns) for row in rows[part]]
            encodings = self._encoded(prompts)
            for row, prompt, encoding in zip(rows[part], prompts, encodings, strict=True):
                whole = len(encoding.tokens)
                if drops_turns and row.turns and whole > self.settings.max_source_tokens:
                    newest = self._newest_turns(row.turns)
                    yield whole, *_fit(self._encoded([newest])[0], newest.marks, self.settings)
                else:
                    yield whole, *_fit(encoding, prompt.marks, self.settings)

    def _prompt(self, text: str, turns: Sequence[Turn]) -> _Prompt:
        before, after = self.frame
        if self.chat and self.task.by_turns and len(turns) > 1:
            name_dataset = self.settings.name_dataset
            before, text, after = in_roles(self.task, turns, name_dataset, self.tokenizer)
        places = 0, *self.task.cut_span(text), len(text)
        return _Prompt(before + text + after, tuple(len(before) + place for place in places))

    def _newest_turns(self, turns: Sequence[Turn]) -> _Prompt:
        """Return the prompt with as many of the newest turns as fit, or else with the fewest."""

        def prompt(own: Sequence[Turn]) -> _Prompt:
            return self._prompt(tidy(transcript(own)), own)

        def fits(own: Sequence[Turn]) -> bool:
            [encoding] = self._encoded([prompt(own)])
            return len(encoding.tokens) <= self.settings.max_source_tokens

        chats = shorter_chats(turns)
        return prompt(chats[bisect_left(chats, True, hi=len(chats) - 1, key=fits)])

    def _encoded(self, prompts: Sequence[_Prompt]) -> list[_Encoding]:
        texts, marks = zip(*prompts, strict=True)
        return list(_encoded(self.tokenizer, texts, marks, special=not self.chat))


def _chunks(texts: Sequence[str]) -> Iterator[slice]:
    """Yield the parts of the texts that the tokenizer can take without much memory."""
    start = size = 0
    for index, text in enumerate(texts, 1):
        size += len(text) + 500  # For the prompt around it.
        if size >= _CHARACTERS_AT_ONCE or index == len(texts):
            yield slice(start, index)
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
) -> tuple[Tokens, tuple[int, int], int]:
    """Cut a prompt to `max_source_tokens`, at the end of its passage and then of its row.

    Returns:
        The tokens, and the span of the row's text in them. Then the limit at which the prompt would
        lose only passage and keep the start of that, or 0 if it has lost no more.
    """
    (tokens, ordinary, ends), (start, first, last, end) = encoding, marks
    in_row, needed = ordinary & (ends > start) & (ends <= end), 0
    if (excess := len(tokens) - settings.max_source_tokens) > 0:
        expendable = np.flatnonzero(ordinary)
        if settings.truncation == "passage":
            in_passage = in_row & (ends > first) & (ends <= last)
            parts = ordinary & ~in_row, in_row & ~in_passage, in_passage
            expendable = np.concatenate([np.flatnonzero(part) for part in parts])
            spare = max(int(in_passage.sum()) - Lengths.FEWEST_OF_A_PASSAGE, 0)
            needed = len(tokens) - spare if excess > spare else 0
        tokens, in_row = np.delete(tokens, cut := expendable[-excess:]), np.delete(in_row, cut)
    begin = int(in_row.argmax())
    return tokens, (begin, begin + int(in_row.sum())), needed


def _permutation(tokenizer: Any, number: int) -> Tokens:
    """Return a table that maps each token to another. Special tokens map to themselves."""
    table = np.arange(len(tokenizer), dtype=np.int32)
    ordinary = np.setdiff1d(table, tokenizer.all_special_ids)
    # Unlike its newer generators, this one of NumPy's never changes between versions.
    table[ordinary] = np.random.RandomState(number).permutation(ordinary)
    return table


def _answers(
    labels: list[str], tokenizer: Any, decoder_only: bool, chat: Frame | None
) -> Iterator[list[int]]:
    """Yield the tokens of each label, with an end token.

    For a decoder-only model they are the tokens that the label has when it follows the prompt.
    """
    end, plain = tokenizer.eos_token_id, partial(tokenizer.encode, add_special_tokens=False)
    for chunk in (labels[part] for part in _chunks(labels)):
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
