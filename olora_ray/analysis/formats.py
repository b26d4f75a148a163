"""Write tables as text. Every format escapes what its reader would take for markup or code."""

import csv
import re
from collections.abc import Mapping, Sequence

import pandas as pd
from tabulate import LATEX_ESCAPE_RULES, tabulate

from olora_ray.utils.text import printable

_FORMULA = re.compile(r"(?![-+][0-9.]*\Z)\s*[-+=@]")  # A label such as -1 is harmless.
_MARKDOWN = re.compile(r"[\\`*_{}\[\]|~$!#]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# The characters that tabulate leaves unescaped. LaTeX would take a bracket or a star at the start
# of a row for an argument of the line break before it.
_LATEX = str.maketrans(
    {
        "λ": r"$\lambda$",
        "Δ": r"$\Delta$",
        "±": r"$\pm$",
        "→": r"$\to$",
        "–": "--",
        "|": r"\textbar{}",
    }
    | {
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "“": "``",
        "”": "''",
        "…": r"\dots{}",
        "†": r"\dag{}",
        '"': "''",
    }
)
_ROWS_ON_A_PAGE = 36
_FITTED_TO_PAGE = "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%%\n%s}\n"


def as_terminal(table: pd.DataFrame) -> str:
    """Lay out a table of text for a terminal, with its numbers aligned to the right."""
    return _tabulate(table, "simple")


def rows_as_terminal(rows: Sequence[Mapping[str, object]]) -> str:
    """Lay out rows for a terminal: numbers to one decimal, and no column that is empty."""
    table = pd.DataFrame([{name: _text(value) for name, value in row.items()} for row in rows])
    table = table.fillna("")
    return as_terminal(table.loc[:, (table != "").any()]) if rows else ""


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:z.1f}"
    return "" if value is None else str(value)


def markdown_text(text: str) -> str:
    """Escape text for Markdown."""
    return _MARKDOWN.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def as_markdown(table: pd.DataFrame) -> str:
    """Write a table of text as Markdown."""
    return _tabulate(table.map(markdown_text).rename(columns=markdown_text), "pipe") + "\n"


def as_latex(table: pd.DataFrame) -> str:
    """Write a table of text as LaTeX tables that each fit a page. They need booktabs and graphicx.

    A column with the same text in every row becomes a line below the table, to leave more room.
    """
    alike = [n for n in table.columns[1:] if len(table) > 1 and table[n].nunique() == 1]
    alike = [n for n in alike if n == "seeds" or not is_numeric(table[n])]
    footnote = "; ".join(f"{name}: {table[name].iloc[0]}" for name in alike if table[name].iloc[0])
    table = table.drop(columns=alike).rename(columns=lambda name: name[:1].upper() + name[1:])
    pages = [
        _FITTED_TO_PAGE
        % _minus_signs(_tabulate(table.iloc[start:][:_ROWS_ON_A_PAGE], "latex_booktabs"))
        for start in range(0, len(table), _ROWS_ON_A_PAGE)
    ]
    text = "\n".join(f"\\noindent{page}" for page in pages)
    if footnote:
        escaped = "".join(LATEX_ESCAPE_RULES.get(letter, letter) for letter in printable(footnote))
        text += f"\n\\noindent{{\\footnotesize {escaped}}}\n"
    return re.sub(r"[^\x00-\x7f]", _for_any_engine, text.translate(_LATEX))


def _minus_signs(text: str) -> str:
    return re.sub(r"(?<=[ (])-(?=\d)", "$-$", text)


def _for_any_engine(found: re.Match[str]) -> str:
    """Write a letter so that any TeX engine takes it. pdfLaTeX has only Western Europe's."""
    letter = found[0]
    if "À" <= letter <= "ÿ" and letter not in "ÐÞðþ":
        return letter
    return rf"\ifdefined\Umathchar {letter}\else U+{ord(letter):04X}\fi{{}}"


def as_csv(rows: pd.DataFrame) -> str:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def defuse(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    rows = rows.astype(object).apply(
        lambda column: pd.Series(map(defuse, column), column.index, object)
    )
    # Minimal quoting would let a carriage return in a cell start a new row.
    rows = rows.rename(columns=defuse)
    return str(rows.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC))


def is_numeric(column: "pd.Series[str]") -> bool:
    """Tell whether a column of text holds only numbers, intervals and marks of verdicts."""
    return bool(column.str.fullmatch(r"(?:[-+0-9.,–± ()*=?→]|e-|to|unknown|same runs)*").all())


def _tabulate(table: pd.DataFrame, style: str) -> str:
    text: str = tabulate(
        table.map(printable).to_numpy().tolist(),
        headers=[printable(name) for name in table.columns],
        tablefmt=style,
        disable_numparse=True,
        colalign=["right" if is_numeric(table[name]) else "left" for name in table],
    )
    return text
