"""Tables as text. In every format a name stays a name, whatever characters it has."""

import csv
import re
from collections.abc import Mapping, Sequence

import pandas as pd
from tabulate import LATEX_ESCAPE_RULES, tabulate

from olora_ray.utils.text import printable

_FORMULA = re.compile(r"(?![-+][0-9.]*\Z)\s*[-+=@]")  # A label such as -1 is harmless.
_MARKDOWN = re.compile(r"[\\`*_{}\[\]|~$!#]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# What tabulate leaves unescaped. A bracket or star after a line break would be its argument.
_LATEX = str.maketrans(
    {"λ": r"$\lambda$", "±": r"$\pm$", "→": r"$\to$", "–": "--", "|": r"\textbar{}"}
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
_FITTED = "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%%\n%s}\n"


def as_terminal(cells: pd.DataFrame) -> str:
    return _tabulate(cells, "simple")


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
    return _MARKDOWN.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def as_markdown(cells: pd.DataFrame) -> str:
    return _tabulate(cells.map(markdown_text).rename(columns=markdown_text), "pipe") + "\n"


def as_latex(cells: pd.DataFrame) -> str:
    """Tables no wider and no longer than a page. They need booktabs and graphicx.

    A column that says the same in every row becomes a line below them, which leaves more room.
    """
    alike = [n for n in cells.columns[1:] if len(cells) > 1 and cells[n].nunique() == 1]
    alike = [n for n in alike if n == "seeds" or not is_numeric(cells[n])]
    said = "; ".join(f"{name}: {cells[name].iloc[0]}" for name in alike if cells[name].iloc[0])
    cells = cells.drop(columns=alike).rename(columns=lambda name: name[:1].upper() + name[1:])
    pages = [
        _FITTED % _minus_signs(_tabulate(cells.iloc[start:][:_ROWS_ON_A_PAGE], "latex_booktabs"))
        for start in range(0, len(cells), _ROWS_ON_A_PAGE)
    ]
    text = "\n".join(f"\\noindent{page}" for page in pages)
    if said:
        escaped = "".join(LATEX_ESCAPE_RULES.get(letter, letter) for letter in printable(said))
        text += f"\n\\noindent{{\\footnotesize {escaped}}}\n"
    return re.sub(r"[^\x00-\x7f]", _any_engine, text.translate(_LATEX))


def _minus_signs(text: str) -> str:
    return re.sub(r"(?<=[ (])-(?=\d)", "$-$", text)


def _any_engine(found: re.Match[str]) -> str:
    """pdfLaTeX has the letters of Western Europe, and stops at any other."""
    letter = found[0]
    if "À" <= letter <= "ÿ" and letter not in "ÐÞðþ":
        return letter
    return rf"\ifdefined\Umathchar {letter}\else U+{ord(letter):04X}\fi{{}}"


def as_csv(rows: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks text."""

    def defuse(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    rows = rows.astype(object).apply(
        lambda column: pd.Series(map(defuse, column), column.index, object)
    )
    # Minimal quoting would let a carriage return in a cell start a new row.
    rows = rows.rename(columns=defuse)
    return str(rows.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC))


def is_numeric(column: "pd.Series[str]") -> bool:
    return bool(column.str.fullmatch(r"(?:[-+0-9.,–± ()*=?]|e-|to|over|at least)*").all())


def _tabulate(cells: pd.DataFrame, style: str) -> str:
    text: str = tabulate(
        cells.map(printable).to_numpy().tolist(),
        headers=[printable(name) for name in cells.columns],
        tablefmt=style,
        disable_numparse=True,
        colalign=["right" if is_numeric(cells[name]) else "left" for name in cells],
    )
    return text
