"""The keys of a task's YAML file, and what stands in for them where a layout is well known."""

from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from olora_ray.data.readers.nested import answers_in, exchange_in
from olora_ray.data.readers.sheets import Header
from olora_ray.data.readers.table import Nested, Table
from olora_ray.utils.errors import quote
from olora_ray.utils.yaml_files import Strict

CHAT_COLUMNS = ("messages", "conversations", "conversation")
# The text's columns, then the answer's.
_LAYOUTS = (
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
    """The keys of a task's YAML file. docs/reference/task-files.md explains each."""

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
    columns: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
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
        """With columns named, other layouts have no say in which row is the header."""
        usual = [name for layout in _LAYOUTS for name in layout]
        is_named = bool({"text", "label"} & self.model_fields_set)
        return Header([*self.text, self.label, *([] if is_named else usual)], self.columns)

    def frame(self) -> tuple[str, ...]:
        parts = self.prompt.split("{text}") if self.prompt else []
        return tuple(part.replace("{instruction}", self.instruction.strip()) for part in parts)

    def completed(self, table: Table, folder: Path) -> Self:
        """With what its training rows imply, for the keys that it leaves out."""
        given, implied = self.model_fields_set, dict[str, Any]()
        columns = {name.casefold() for name in table[0]}
        layout = next((own for own in _LAYOUTS if columns.issuperset(own)), None)
        chat = next((name for name in CHAT_COLUMNS if name in columns), None)
        if not {"text", "label"} & given and layout != _LAYOUTS[0]:
            if chat:
                implied = {"text": (chat,), "label": chat}
            elif layout:
                implied = {"text": layout[:-1], "label": layout[-1]}
        label = implied.get("label", self.label).casefold()
        cells = [c for row in table[:_SAMPLE] for n, c in row.items() if n.casefold() == label]
        is_nested = any(isinstance(cell, Nested) for cell in cells)
        is_free = implied or is_nested or table.definition is not None
        if is_free and not {"labels", "answers"} & given:
            is_long = _typical_words(cells, is_chat=label in CHAT_COLUMNS) > _MOST_WORDS_FOR_EXACT
            implied |= {"answers": "text", "metric": "rouge_l" if is_long else "exact"}
        if table.definition is not None:
            is_own = folder.resolve().name != "Long_Sequence"  # SAPT's copy of O-LoRA's tasks.
            implied |= {"instruction": table.definition}
            implied |= {"prompt": _SUPERNI_PROMPT if is_own else _LONG_SEQUENCE_PROMPT}
            implied |= {"metric": "rouge_l" if is_own and not self.labels else "exact"}
        elif implied.get("text") in (("prompt",), (chat,)) and "instruction" not in given:
            implied |= {"prompt": "{text}"}  # Its rows are whole prompts already.
        return self.model_copy(update={k: v for k, v in implied.items() if k not in given})


def _typical_words(cells: list[str], *, is_chat: bool) -> float:
    counts = []
    for cell in cells:
        with suppress(ValueError, IndexError):  # Reading the rows says what is wrong with it.
            counts.append(len((exchange_in(cell)[1] if is_chat else answers_in(cell)[0]).split()))
    return median(counts or [0])
