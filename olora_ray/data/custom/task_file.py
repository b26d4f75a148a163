"""The keys of a task's YAML file."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from olora_ray.data.overlap import Overlap
from olora_ray.data.readers.quotes import Quotes
from olora_ray.utils.errors import quote
from olora_ray.utils.yaml_files import Strict

CHAT_COLUMNS = ("messages", "conversations", "conversation")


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


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class TaskFile(Strict):
    """The keys of a task's YAML file. docs/reference/task-files.md explains each."""

    dataset: str = ""
    config: str = ""
    revision: str = ""
    train: str = ""
    test: str = ""
    text: Annotated[Names, Field(min_length=1)] = ("text",)
    passage: str = ""
    choices: Names = ()
    choice_answers: Literal["auto", "letter", "text", "from0", "from1"] = "auto"
    system: Names = ()
    tools: Names = ()
    history: Names = ()
    ignore: Names = ()
    where: dict[str, str] = Field(default_factory=dict)
    label: str = "label"
    missing: Names = ()
    labels: Annotated[dict[str, str], BeforeValidator(_named)] = Field(default_factory=dict)
    answers: Literal["labels", "text"] = "labels"
    instruction: str = ""
    family: str = "custom"
    list_labels: bool = True
    metric: str = "exact"
    scorer: Literal["auto", "unicode", "ascii"] = "auto"
    columns: Names = ()
    quotes: Quotes = "auto"
    overlap: Overlap = "auto"
    prompt: str = ""
    turns: Literal["apart", "joined"] = "apart"
    lost_text: Literal["refuse", "accept"] = "refuse"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.config or self.revision) and not self.dataset:
            raise ValueError("config and revision have no effect without dataset")
        if self.labels and self.answers == "text":
            raise ValueError("labels has no effect with `answers: text`")
        if self.prompt and self.prompt.count("{text}") != 1:
            raise ValueError("prompt must have {text} once, where each row's text goes")
        if self.choices and (self.labels or self.answers == "text"):
            raise ValueError("with choices the answer is a letter, so leave out labels and answers")
        is_chat = self.text == (self.label,) and self.label.casefold() in CHAT_COLUMNS
        if self.label.casefold() in map(str.casefold, self.text) and not is_chat:
            raise ValueError(f"column {quote(self.label)} cannot be both text and label")
        if self.passage and self.passage not in self.text:
            raise ValueError(f"passage must be one of the text columns: {', '.join(self.text)}")
        return self

    @property
    def names_columns(self) -> bool:
        return bool({"text", "label"} & self.model_fields_set)

    @property
    def turn_columns(self) -> tuple[tuple[str, str], ...]:
        """The columns of the turns before a row's text, each after the key that names it."""
        return tuple((key, c) for key in ("system", "tools", "history") for c in getattr(self, key))

    def frame(self) -> tuple[str, ...]:
        """Return the parts of `prompt` before and after the row's text, or nothing without one."""
        parts = self.prompt.split("{text}") if self.prompt else []
        return tuple(part.replace("{instruction}", self.instruction.strip()) for part in parts)


def as_yaml(value: str | Sequence[str]) -> str:
    """Write a text or a list of texts as it can be pasted into a task file."""
    if not isinstance(value, str):
        return f"[{', '.join(map(as_yaml, value))}]"
    is_plain = re.fullmatch(r"-?\w([\w ./-]*\w)?", value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)
