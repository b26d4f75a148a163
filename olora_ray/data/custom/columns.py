"""Account for every column: each is used, or is bookkeeping, or the task is refused."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from olora_ray.data.custom.choices import choice_columns
from olora_ray.data.custom.entries import is_filled
from olora_ray.data.custom.layouts import TURN_COLUMNS
from olora_ray.data.custom.task_file import CHAT_COLUMNS, TaskFile, as_yaml
from olora_ray.data.readers.nested import exchange_in, text_in
from olora_ray.data.readers.table import Table, column_named
from olora_ray.data.words import length_in_words
from olora_ray.utils.errors import InputError, quote

_BOOKKEEPING = re.compile(
    r"""
      (.+_)? (id|ids|idx|index|uid|uuid|guid|hash|url|date|timestamp) \d*
    | qid\d* | unnamed_\d+ | index_level_\d+ | .+_at | datetime | created | updated | licen[cs]e
    | (data_)?source | src | origin | dataset(_name)? | file_?name | split | fold | annotator
    | label_(text|name) | parallel_tool_calls
    """,
    re.VERBOSE,
)
_NOTES = ("meta", "metadata")
# These sort a set of questions or instructions. Beside a text with a label they may be content.
_GROUPS = ("subject", "category", "subcategory", "domain", "level", "difficulty", "type")
_COUNTERS = ("#", "no", "no.", "nr", "num", "number", "row", "line", "ind", "key")
_CONSTANTS = ("lang", "language", "version", "year")
_MOST_WORDS = 8
_SHARE_APART = 0.8
_SAMPLE = 1000
_VERDICTS = ("label", "kto_tag")
_TRUE, _FALSE = ("true", "1", "1.0"), ("false", "0", "0.0")


def check_columns(table: Table, given: TaskFile, keys: TaskFile, file: Path) -> None:
    """Refuse a table with a column that may be part of its rows, but that nothing reads.

    Args:
        given: the keys of the task file. One that names `text` has chosen its columns, so it need
            only say what becomes of choices, earlier turns and verdicts.
        keys: the same, with those that the layout implies.
    """
    named = [*keys.text, keys.label, *keys.choices, *keys.where, *keys.ignore]
    named += [column for _, column in keys.turn_columns]
    used = {column_named(table, name) for name in named}
    unused = [c for c in table[0] if c not in used and any(is_filled(row[c]) for row in table)]
    unused = [column for column in unused if not _is_a_verdict(table, column, keys, file)]
    if "text" in given.model_fields_set:
        usual = [name for names in TURN_COLUMNS.values() for name in names]
        unused = [*choice_columns(unused), *(c for c in unused if c.casefold() in usual)]
    if open_ := [column for column in unused if not _is_bookkeeping(table, column, keys)]:
        names = ", ".join(map(quote, open_))
        them = "it" if len(open_) == 1 else "them"
        raise InputError(
            f"{table.where}: nothing says whether the model is to see the column"
            f"{'s' if len(open_) > 1 else ''} {names}.\nTo put {them} into the prompt, write in "
            f"{file}:\n\n{_with_columns(table, keys, open_)}\n\nTo leave {them} out, write there "
            f"`ignore: {as_yaml([*keys.ignore, *open_])}`."
        )


def check_present(table: Table, keys: TaskFile, file: Path) -> None:
    """Refuse a column that the task file names but the training rows lack."""
    for key in ("where", *TURN_COLUMNS):
        for name in getattr(keys, key):
            if column_named(table, name) is None:
                raise InputError(
                    f"{file}: {key} names the column {quote(name)}, but {table.where} has only "
                    f"{quote(list(table[0]))}."
                )


def advice_on_columns(table: Table, keys: TaskFile, file: Path) -> str:
    """Propose a task file for a table whose text or label column was not found."""
    content = [column for column in table[0] if not _has_bookkeeping_name(column)]
    if len(content) < 2:
        content = list(table[0])
    label = column_named(table, keys.label) or content[-1]
    text = [column for column in content if column != label]
    example = f"\n\n  text: {as_yaml(text)}\n  label: {as_yaml(label)}\n\n" if text else "\n"
    return (
        f"The keys text and label of {file} choose the columns.{example}"
        "For a file with no header, `columns: [label, text]` there names them."
    )


def _is_a_verdict(table: Table, column: str, keys: TaskFile, file: Path) -> bool:
    """Tell whether a column approves of every answer. Refuse one that rejects some, as in KTO."""
    values = [row[column].strip().casefold() for row in table]
    if column.casefold() not in _VERDICTS or not set(values) <= {*_TRUE, *_FALSE}:
        return False
    if keys.answers != "text" and keys.label.casefold() not in (*CHAT_COLUMNS, "completion"):
        return False
    if unwanted := [index for index, value in enumerate(values) if value in _FALSE]:
        wanted = next((value for value in values if value in _TRUE), "true")
        raise InputError(
            f"{table.at(unwanted[0])}: column {quote(column)} is {values[unwanted[0]]}, which "
            f"marks an answer that is not to be learned ({len(unwanted):,} of {len(table):,} rows)."
            f"\nTo learn only the others, write in {file}:\n\n"
            f"  where: {{{as_yaml(column)}: {wanted}}}\n\n"
            f"To learn all of them, write there `ignore: {as_yaml([*keys.ignore, column])}`."
        )
    return True


def _is_bookkeeping(table: Table, column: str, keys: TaskFile) -> bool:
    name, values = column.casefold(), [row[column] for row in table if is_filled(row[column])]
    if re.fullmatch(r"column \d+", name):  # It has no header, like the row numbers of pandas.
        return all(value.strip().isdigit() for value in values)
    if name in _NOTES or _repeats_others(table, column, keys):
        return True
    if name in _COUNTERS and all(value.isdecimal() for value in values):
        return len(set(values)) == len(values) and _texts_differ(table, column, keys)
    if name in _CONSTANTS:
        return len(set(values)) == 1
    has_questions = bool(keys.choices) or keys.answers == "text"
    is_group = name in _GROUPS and has_questions and _texts_differ(table, column, keys)
    is_title = name == "title" and keys.text == ("context", "question")  # As SQuAD has it.
    is_short = median(map(length_in_words, values[:_SAMPLE])) <= _MOST_WORDS
    return is_short and (is_group or is_title or _has_bookkeeping_name(column))


def _texts_differ(table: Table, column: str, keys: TaskFile) -> bool:
    """Tell whether the text sets most rows apart without this column, which then is not needed."""
    used = [c for name in (*keys.text, *keys.choices) if (c := column_named(table, name))]
    with_it = {(*(row[name] for name in used), row[column]) for row in table}
    return len({own[:-1] for own in with_it}) > _SHARE_APART * len(with_it)


def _has_bookkeeping_name(column: str) -> bool:
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s:._-]+", "_", column)  # pairID becomes pair_ID.
    return bool(_BOOKKEEPING.fullmatch(apart.strip("_").casefold()))


def _repeats_others(table: Table, column: str, keys: TaskFile) -> bool:
    """Tell whether a column only says again, in every row, what the used columns say."""
    label = column_named(table, keys.label)
    texts = [found for name in keys.text if (found := column_named(table, name))]

    def repeats(row: dict[str, str]) -> bool:
        value = text_in(row[column])
        if texts == [label]:
            return value in (turn.text.strip() for turn in exchange_in(row[texts[0]])[0])
        parts = [text_in(row[name]) for name in (*texts, label) if name]
        is_short_answer = column.casefold() == "answer" and value.casefold() in parts[-1].casefold()
        is_whole_row = all(part in value for part in parts) and column.casefold() == "text"
        return value in parts or is_short_answer or is_whole_row

    try:
        return all(map(repeats, table))
    except ValueError:  # Reading the rows reports it.
        return False


def _with_columns(table: Table, keys: TaskFile, more: Sequence[str]) -> str:
    """Write the lines of a task file that reads what `keys` reads, and some more columns."""
    lines: dict[str, str | Sequence[str]] = {"text": keys.text, "label": keys.label}
    lines |= {key: getattr(keys, key) for key in ("choices", *TURN_COLUMNS)}
    if not keys.choices and not keys.labels and (choices := choice_columns(more)):
        lines["choices"] = choices
        more = [column for column in more if column not in choices]
    if keys.text == (keys.label,):
        lines["system"] = [*keys.system, *more]
    else:
        shown = {column_named(table, name) for name in (*keys.text, *more)}
        lines["text"] = [column for column in table[0] if column in shown]
    if keys.answers == "text" and not lines["choices"]:
        lines["answers"] = "text"
    return "\n".join(f"  {key}: {as_yaml(value)}" for key, value in lines.items() if value)
