"""Refuse rows whose text would not reach the model, or whose answer it could never give."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from olora_ray.data.metrics import normalise
from olora_ray.data.tasks import Row, Task
from olora_ray.domain.evaluation import EXACT
from olora_ray.domain.examples import Examples, Tokens
from olora_ray.settings.declarations import PromptSettings
from olora_ray.utils.errors import InputError, quote
from olora_ray.utils.text import counted

_MOST_LOST_LETTERS = 0.02
"""A stray foreign name in English text passes. The accents of Polish do not."""
_MOST_LOST_SYMBOLS = {"text": 0.1, "answers": 0.02}
"""A model can read JSON without its braces, but must not write it so."""
_MOST_LOST_ROWS = 0.01
_ROWS_TO_SPELL = 2000
_OTHER_MODEL = (
    "Take a model whose tokenizer spells any text, such as "
    "--model HuggingFaceTB/SmolLM2-135M-Instruct"
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TokenisedRows:
    """Some rows of a task, beside the tokens that a model gets of them."""

    task: Task
    rows: Sequence[Row]
    examples: Examples
    tokenizer: Any
    settings: PromptSettings

    def check(self, *, is_own: bool, scored: bool) -> None:
        """Refuse what no model could get right, and for a user's own task any real loss of text.

        Args:
            is_own: False for a published benchmark, which keeps its limits whatever they cut.
            scored: whether the model has to give the answers, and does not only train on them.
        """
        self._check_room()
        if scored and self.task.metric == EXACT:
            self._check_labels()
        if is_own and not self.task.accepts_lost_text:
            try:
                self._check_nothing_is_lost(scored=scored)
            except InputError as error:
                raise InputError(
                    f"{error}\nTo go on with what is left of such rows, write `lost_text: accept` "
                    "in the task's file."
                ) from None
        elif scored and (problem := self._hopeless_answers(share=0.0)):
            log.info("%s: %s.", self.task.name, problem)

    def check_prompts(self) -> None:
        """Refuse prompts that lose their question, or that the tokenizer cannot spell."""
        self._check_spelling("text", [row.text for row in self.rows])
        if needed := self.examples.lengths.needed:
            raise self._refusal(
                f"a prompt takes {needed:,} tokens without its passage and its older turns, but "
                f"max_source_tokens is {self.settings.max_source_tokens:,}, so its question would "
                "be cut",
                f"{_how_to_raise('max_source_tokens', needed)}. "
                "Or give the part that may be cut a column of its own",
            )

    def _check_nothing_is_lost(self, *, scored: bool) -> None:
        self.check_prompts()
        self._check_prompts_differ()
        if scored:
            self._check_answers_are_whole()
            self._check_spelling("answers", [row.label for row in self.rows])
            if problem := self._hopeless_answers(share=_MOST_LOST_ROWS):
                raise self._refusal(problem, _OTHER_MODEL)

    def _check_room(self) -> None:
        lengths, limit = self.examples.lengths, self.settings.max_source_tokens
        if limit < (least := lengths.frame + lengths.FEWEST_OF_A_PASSAGE):
            raise InputError(
                f"max_source_tokens is {limit}, but the instruction and options of "
                f"{self.task.name} alone take {lengths.frame} tokens.\n"
                f"Set it to at least {least}, to leave room for the row. A task "
                "file can leave out the options, with `list_labels: false` or `answers: text`."
            )

    def _check_labels(self) -> None:
        for label, tokens in zip(self.task.options, self.examples.option_tokens, strict=True):
            if fault := self._fault(label, tokens):
                raise InputError(
                    f"{self.task.name}: label {quote(label)} {fault}, so no answer could be right."
                    "\nRename it under `labels` in a task file, or change the setting or model."
                )

    def _hopeless_answers(self, share: float) -> str | None:
        """Describe the free-text answers that exact match can never give, if past this share."""
        if self.task.metric != EXACT or self.task.options:
            return None
        targets = dict(zip(self.examples.answers, self.examples.targets, strict=True))
        faults = {answer: self._fault(answer, tokens) for answer, tokens in targets.items()}
        lost = [answer for answer in self.examples.answers if faults[answer]]
        if len(lost) <= share * len(self.rows):
            return None
        return (
            f"{len(lost):,} of {len(self.rows):,} answers can never be right. For one, "
            f"{quote(lost[0])} {faults[lost[0]]}"
        )

    def _fault(self, answer: str, tokens: Tokens) -> str | None:
        """Say why these tokens do not match their answer, if they do not."""
        if whole := self.examples.lengths.cut_answers.get(answer):
            return (
                f"takes {whole} tokens, but max_target_tokens is {self.settings.max_target_tokens}"
            )
        spelt = self.tokenizer.decode(tokens.tolist(), skip_special_tokens=True)
        if normalise(spelt, self.task.unicode) != normalise(answer, self.task.unicode):
            return f"is spelt {quote(spelt)} by the model's tokenizer"
        return None

    def _check_answers_are_whole(self) -> None:
        cut = self.examples.lengths.cut_answers
        if count := sum(row.label in cut for row in self.rows):
            raise self._refusal(
                f"max_target_tokens is {self.settings.max_target_tokens:,}, which would cut "
                f"{count:,} of {len(self.rows):,} answers",
                _how_to_raise("max_target_tokens", max(cut.values())),
            )

    def _check_spelling(self, what: str, texts: Sequence[str]) -> None:
        """Compare the characters of some of the texts with those that their tokens spell."""
        texts = texts[:: -(-len(texts) // _ROWS_TO_SPELL)]
        tokens = self.tokenizer(list(texts), add_special_tokens=False, verbose=False).input_ids
        unknown = self.tokenizer.unk_token_id
        # GPT-2 and others name their end token as the unknown one, and never need it.
        unknown = None if unknown == self.tokenizer.eos_token_id else unknown
        spelt = self.tokenizer.batch_decode([[t for t in own if t != unknown] for own in tokens])
        written = list(map(_characters, texts))
        missing = [own - _characters(text) for own, text in zip(written, spelt, strict=True)]
        lost = Counter(character for own in missing for character in own.elements())
        total = max(sum(own.total() for own in written), 1)
        share, letters = lost.total() / total, sum(map(str.isalnum, lost.elements())) / total
        gone = sum(2 * m.total() > w.total() for m, w in zip(missing, written, strict=True))
        is_garbled = letters > _MOST_LOST_LETTERS or share > _MOST_LOST_SYMBOLS[what]
        if is_garbled or gone > _MOST_LOST_ROWS * len(texts):
            examples = " ".join(character for character, _ in lost.most_common(5))
            rows = f", and most of {gone:,} of {len(texts):,} rows" if gone else ""
            raise self._refusal(
                f"the model's tokenizer cannot spell {share:.1%} of the characters of its {what}"
                f"{rows}. Among them are {quote(examples)}",
                _OTHER_MODEL,
            )

    def _check_prompts_differ(self) -> None:
        pairs = zip(self.examples.sources, self.rows, strict=True)
        prompts_by_text = {_plain(row.text): (tokens.tobytes(), row) for tokens, row in pairs}
        first: dict[bytes, Row] = {}
        merged = [
            (first[prompt], row)
            for prompt, row in prompts_by_text.values()
            if first.setdefault(prompt, row) is not row
        ]
        if len(merged) > _MOST_LOST_ROWS * len(prompts_by_text):
            texts = [quote(row.text) for row in merged[0]]
            longest = self.examples.lengths.prompt
            is_cut = longest > self.settings.max_source_tokens
            raise self._refusal(
                f"{len(prompts_by_text):,} different rows become {counted(len(first), 'prompt')}, "
                f"so {len(merged) / len(prompts_by_text):.0%} of them are lost. For one, the model "
                f"cannot tell {texts[0]} from {texts[1]}",
                _how_to_raise("max_source_tokens", longest) if is_cut else _OTHER_MODEL,
            )

    def _refusal(self, problem: str, advice: str) -> InputError:
        return InputError(f"{self.task.name}: {problem}.\n{advice}.")


def _how_to_raise(limit: str, tokens: int) -> str:
    return f"Use --set {limit}={tokens} or more, and a model that has the positions for it"


def _plain(text: str) -> str:
    """Drop the differences that tokenizers rightly ignore: spacing, and variants of a character."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _characters(text: str) -> Counter[str]:
    """Count the characters that can be seen."""
    return Counter(filter(str.isprintable, _plain(text)))
