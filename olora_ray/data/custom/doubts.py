"""Refuse answers that can be read as they are written, but were hardly meant so."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from olora_ray.data.custom.contents import Contents
from olora_ray.data.custom.task_file import as_yaml
from olora_ray.utils.errors import InputError, quote

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
_BLANKS = ("NaN", "nan", "<NA>", "\\N", *_SHEET_ERRORS)
_MAYBE_BLANKS = ("na", "n/a", "none", "null")
_LIST = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)


def check_answers(contents: Contents, *, are_labels: bool) -> None:
    """Refuse lists that were saved as text, marks for a missing answer, and misspelt labels."""
    firsts, given, file = contents.firsts, contents.given.model_fields_set, contents.file

    def at(answer: str) -> str:
        return contents.table("train").at(list(contents.answered("train"))[firsts.index(answer)])

    def as_labels() -> str:
        return f"labels: {as_yaml(sorted(set(firsts)))}"

    if "answers" not in given and all(map(_LIST.fullmatch, firsts)):
        raise InputError(
            f"{at(firsts[0])}: the answer {quote(firsts[0])} is text, but looks like a list.\n"
            "If it lists right answers, save the rows as JSON Lines or Parquet. To learn it as it "
            f"is typed, write `answers: text` in {file}."
        )
    blanks = _blank_labels(firsts) if are_labels else _blank_texts(firsts)
    if blanks and (are_labels or "missing" not in given):
        missing = sorted({*blanks, *(contents.missing & contents.written)})
        raise InputError(
            f"{at(blanks[0])}: the answer {quote(blanks[0])} looks like a mark for a missing one "
            f"({firsts.count(blanks[0]):,} of {len(firsts):,} rows).\nTo leave such rows out, "
            f"write in {file}:\n\n  missing: {as_yaml(missing)}\n\n"
            f"If it is a real answer, write there `{as_labels() if are_labels else 'missing: []'}`."
        )
    if are_labels and (pair := _misspelt_label(firsts)):
        raise InputError(
            f"{at(pair[0])}: label {quote(pair[0])} looks like a misspelling of {quote(pair[1])}.\n"
            f"Correct it. If it is a label of its own, write `{as_labels()}` in {file}."
        )


def _blank_texts(answers: Sequence[str]) -> list[str]:
    """List the free-text answers that probably stand for "no answer", like `n/a` among numbers."""
    wordy = {answer for answer in answers if not any(map(str.isdigit, answer))}
    are_numbers = len(wordy) == 1 and 2 * answers.count(min(wordy)) < len(answers)
    among_numbers = {a for a in wordy if are_numbers and a.casefold() in _MAYBE_BLANKS}
    return sorted(among_numbers | set(_BLANKS).intersection(answers))


def _blank_labels(labels: Sequence[str]) -> list[str]:
    """List the labels that probably stand for "no label". `None` may be real, if it is common."""
    counts = Counter(labels)
    typical = sorted(counts[label] for label in labels)[len(labels) // 2]
    if counts.keys() == {"-1", "0", "1"} and 2 * counts["-1"] < min(counts["0"], counts["1"]):
        return ["-1"]
    return [
        label
        for label, count in counts.items()
        if label.casefold() in map(str.casefold, _BLANKS)
        or (label.casefold() in _MAYBE_BLANKS and count < typical)
    ]


def _misspelt_label(labels: Sequence[str]) -> tuple[str, str] | None:
    """Return a very rare label that is spelt almost like a common one, and that one."""
    counts = Counter(labels)
    for label, count in counts.items():
        if count <= 2 and not any(map(str.isdigit, label)):
            common = [other for other in counts if counts[other] > 10 * count]
            if near := difflib.get_close_matches(label, common, n=1, cutoff=0.85):
                return label, near[0]
    return None
