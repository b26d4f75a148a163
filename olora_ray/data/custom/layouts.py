"""The well-known arrangements of columns, which need no task file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from olora_ray.data.custom.choices import choice_columns
from olora_ray.data.custom.entries import is_filled
from olora_ray.data.custom.task_file import CHAT_COLUMNS, TaskFile
from olora_ray.data.readers.sheets import Header
from olora_ray.data.readers.table import Table

# Each entry names the columns of the text, and then the column of the answer. The first that fits
# is taken.
_KNOWN_COLUMNS = (
    ("text", "label"),
    ("instruction", "input", "output"),  # Alpaca
    *(("context", "question", answer) for answer in ("answers", "answer")),  # SQuAD
    *(("prompt", answer) for answer in ("answer", "completion", "response")),  # TRACE, TRL
    ("input", "output"),
    *(("question", answer) for answer in ("answer", "answers", "response")),
    ("instruction", "context", "response"),  # Dolly
    *(("instruction", answer) for answer in ("output", "response")),
    ("query", "response"),
    ("premise", "hypothesis", "label"),  # SNLI, MNLI
    ("sentence1", "sentence2", "label"),  # GLUE
    ("sentence", "label"),
)
# In a multiple-choice file, all of these columns are text, and the first of those is the answer.
_QUESTIONS = (
    *("instruction", "context", "ctx", "passage", "article", "premise"),
    *("question", "query", "prompt", "goal", "sentence", "text", "input"),
)
_RIGHT_CHOICES = ("answer", "answerkey", "label", "target", "gold", "correct", "output")
TURN_COLUMNS = {
    "system": ("system", "system_prompt"),
    "tools": ("tools", "functions"),
    "history": ("history",),
}
"""For each key of a task file that adds turns before a row's text, its usual columns."""

_SUPERNI_PROMPT = (
    "Definition: {instruction}\n\nNow complete the following example -\nInput: {text}\nOutput: "
)
_LONG_SEQUENCE_PROMPT = "{instruction}\n{text}\nOutput: "


def header_of(keys: TaskFile) -> Header:
    """Return what is known of the header. Well-known columns count only if none is named."""
    usual = [] if keys.names_columns else [name for known in _KNOWN_COLUMNS for name in known]
    is_a_label = keys.label.casefold() in map(str.casefold, keys.labels)
    return Header([*keys.text, keys.label, *usual], keys.columns, keys.quotes, not is_a_label)


def is_long_sequence(folder: Path) -> bool:
    """Tell whether a folder is SAPT's copy of O-LoRA's tasks, in the format of SuperNI."""
    return folder.resolve().name == "Long_Sequence"


def completed(keys: TaskFile, table: Table, folder: Path) -> TaskFile:
    """Fill in the keys that the columns of the training rows imply. Given keys stay."""
    ignored = set(map(str.casefold, keys.ignore))
    columns = [name for name in map(str.casefold, table[0]) if name not in ignored]
    implied = {} if keys.names_columns else _layout(keys, columns)
    if implied.get("label", "label") != "label":  # Its rows are questions with their answers.
        if not (keys.labels or "choices" in implied):
            implied["answers"] = "text"
        filled = [c.casefold() for c in table[0] if any(is_filled(row[c]) for row in table)]
        for key, usual in TURN_COLUMNS.items():
            if found := tuple(name for name in columns if name in usual and name in filled):
                implied[key] = found
    if table.definition is not None:
        prompt = _LONG_SEQUENCE_PROMPT if is_long_sequence(folder) else _SUPERNI_PROMPT
        implied |= {"instruction": table.definition, "prompt": prompt}
        implied |= {} if keys.labels else {"answers": "text"}
    elif _has_whole_prompts(keys, implied) and "instruction" not in keys.model_fields_set:
        implied["prompt"] = "{text}"
    given = keys.model_fields_set
    return keys.model_copy(update={key: v for key, v in implied.items() if key not in given})


def _layout(keys: TaskFile, columns: Sequence[str]) -> dict[str, Any]:
    questions = tuple(name for name in _QUESTIONS if name in columns)
    right = next((name for name in _RIGHT_CHOICES if name in columns), None)
    choices = keys.choices or choice_columns(columns)
    if choices and questions and right and not (keys.labels or keys.answers == "text"):
        return {"text": questions, "label": right, "choices": choices}
    known = next((own for own in _KNOWN_COLUMNS if set(own) <= set(columns)), None)
    chat = next((name for name in CHAT_COLUMNS if name in columns), None)
    if chat and known != _KNOWN_COLUMNS[0]:
        return {"text": (chat,), "label": chat}
    return {"text": known[:-1], "label": known[-1]} if known else {}


def _has_whole_prompts(keys: TaskFile, implied: dict[str, Any]) -> bool:
    text = implied.get("text", keys.text)
    has_turns = any(key in implied or getattr(keys, key) for key in TURN_COLUMNS)
    is_chat = text == (implied.get("label", keys.label),)
    return has_turns or is_chat or (implied.get("text") == ("prompt",) and "choices" not in implied)
