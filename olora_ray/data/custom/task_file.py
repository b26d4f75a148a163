"""The keys of a task's YAML file, and their defaults for files with well-known columns."""

from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from olora_ray.data.readers.nested import answers_in, exchange_in
from olora_ray.data.readers.quotes import Quotes
from olora_ray.data.readers.sheets import Header
from olora_ray.data.readers.table import Nested, Table
from olora_ray.utils.errors import quote
from olora_ray.utils.yaml_files import Strict

CHAT_COLUMNS = ("messages", "conversations", "conversation")
# Each entry names the columns of the text, and then the column of the answer.
_KNOWN_COLUMNS = (
    ("text", "label"),
    ("instruction", "input", "output"),  # Alpaca
    ("context", "question", "answers"),  # SQuAD
    *(("prompt", answer) for answer in ("answer", "completion", "response")),  # TRACE, TRL
    ("input", "output"),
    *(("question", answer) for answer in ("answer", "answers")),
)
_SUPERNI_PROMPT = (
    "Definition: {instruction}\n\nNow complete the following example -\nInput: {text}\nOutput: "
)
_LONG_SEQUENCE_PROMPT = "{instruction}\n{text}\nOutput: "
_MOST_WORDS_FOR_EXACT = 3
_SAMPLE = 1000


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _named(labels: object) -> object:
    if isinstance(labels, list) and all(isinstance(label, str) for label in labels):
        return {label: label for label in labels}
    if not isinstance(labels, dict):
        raise ValueError(
            "it must be a list such as [bad, good], or pairs such as {0: bad, 1: good}"
        )
    return labels


class TaskFile(Strict):
    """The keys of a task's YAML file. The manual's page on data explains each."""

    dataset: str = ""
    config: str = ""
    revision: str = ""
    train: str = ""
    test: str = ""
    text: Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)] = ("text",)
    passage: str = ""
    label: str = "label"
    labels: Annotated[dict[str, str], BeforeValidator(_named)] = Field(default_factory=dict)
    answers: Literal["labels", "text"] = "labels"
    instruction: str = ""
    family: str = "custom"
    list_labels: bool = True
    metric: str = "exact"
    scorer: Literal["unicode", "ascii"] = "unicode"
    columns: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    quotes: Quotes = "auto"
    prompt: str = ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.config or self.revision) and not self.dataset:
            raise ValueError("config and revision have no effect without dataset")
        if self.labels and self.answers == "text":
            raise ValueError("labels has no effect with `answers: text`")
        if self.prompt and self.prompt.count("{text}") != 1:
            raise ValueError("prompt must have {text} once, where each row's text goes")
        if self.label.casefold() in map(str.casefold, self.text):
            raise ValueError(f"column {quote(self.label)} cannot be both text and label")
        if self.passage and self.passage not in self.text:
            raise ValueError(f"passage must be one of the text columns: {', '.join(self.text)}")
        return self

    def header(self) -> Header:
        """Return what is known of the header. Well-known columns count only if none is named."""
        usual = [name for known in _KNOWN_COLUMNS for name in known]
        is_named = bool({"text", "label"} & self.model_fields_set)
        return Header(
            [*self.text, self.label, *([] if is_named else usual)], self.columns, self.quotes
        )

    def frame(self) -> tuple[str, ...]:
        """Return the parts of `prompt` before and after the row's text, or nothing without one."""
        parts = self.prompt.split("{text}") if self.prompt else []
        return tuple(part.replace("{instruction}", self.instruction.strip()) for part in parts)

    def completed(self, table: Table, folder: Path) -> Self:
        """Return a copy whose missing keys are filled in from the training rows."""
        given, implied = self.model_fields_set, dict[str, Any]()
        columns = {name.casefold() for name in table[0]}
        known = next((own for own in _KNOWN_COLUMNS if columns.issuperset(own)), None)
        chat = next((name for name in CHAT_COLUMNS if name in columns), None)
        if not {"text", "label"} & given and known != _KNOWN_COLUMNS[0]:
            if chat:
                implied = {"text": (chat,), "label": chat}
            elif known:
                implied = {"text": known[:-1], "label": known[-1]}
        label = implied.get("label", self.label).casefold()
        values = [c for row in table[:_SAMPLE] for n, c in row.items() if n.casefold() == label]
        is_nested = any(isinstance(value, Nested) for value in values)
        is_free = implied or is_nested or table.definition is not None
        if is_free and not {"labels", "answers"} & given:
            is_long = _typical_words(values, is_chat=label in CHAT_COLUMNS) > _MOST_WORDS_FOR_EXACT
            implied |= {"answers": "text", "metric": "rouge_l" if is_long else "exact"}
        if table.definition is not None:
            # Long_Sequence is SAPT's copy of O-LoRA's tasks, in the format of SuperNI.
            is_superni = folder.resolve().name != "Long_Sequence"
            implied |= {"instruction": table.definition}
            implied |= {"prompt": _SUPERNI_PROMPT if is_superni else _LONG_SEQUENCE_PROMPT}
            implied |= {"metric": "rouge_l" if is_superni and not self.labels else "exact"}
        elif implied.get("text") in (("prompt",), (chat,)) and "instruction" not in given:
            implied |= {"prompt": "{text}"}  # Its rows are whole prompts already.
        return self.model_copy(update={k: v for k, v in implied.items() if k not in given})


def _typical_words(values: list[str], *, is_chat: bool) -> float:
    """Return the median number of words in an answer."""
    counts = []
    for value in values:
        with suppress(ValueError, IndexError):  # Reading the rows reports such errors.
            counts.append(len((exchange_in(value)[1] if is_chat else answers_in(value)[0]).split()))
    return median(counts or [0])
