"""Tables as plain text, Markdown, CSV and LaTeX. Users' text stays text in each."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from fedimp_tff.reports.tables import Table

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\^{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"≥": r"$\geq$", "≤": r"$\leq$", "−": "$-$", "–": "--", "∞": r"$\infty$"},
    **{"✓": r"$\surd$", "ε": r"$\varepsilon$", "δ": r"$\delta$", "\n": " "},
}


def printable(text: str) -> str:
    """Without the characters that would drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def to_terminal(cells: pd.DataFrame) -> str:
    rows = [[printable(str(cell)) for cell in row] for row in _rows(cells)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def to_csv(cells: pd.DataFrame) -> str:
    """With an apostrophe before text that a spreadsheet would run as a formula."""

    def defuse(cell: Any) -> Any:
        risky = isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell)
        return f"'{cell}" if risky and not re.fullmatch(r"-[\d.]+", cell) else cell

    safe = cells.rename(columns=defuse)
    for name in safe.select_dtypes(object):
        safe[name] = safe[name].map(defuse)
    return safe.to_csv(index=False)


def to_markdown(
    verdicts: Sequence[str], tables: Sequence[Table], notes: Sequence[str]
) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_<|$&~#]|\](?=\())", r"\\\1", printable(text))

    def listing(sentences: Sequence[str]) -> str:
        return "\n".join(f"- {escape(sentence)}" for sentence in sentences)

    blocks = [listing(verdicts)]
    for table in tables:
        header, *rows = ([*map(escape, row)] for row in _rows(table.cells))
        lines = [header, ["---"] * len(header), *rows]
        blocks.append(f"## {table.title}")
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(filter(None, [*blocks, "## Notes", listing(notes)])) + "\n"


def to_latex(table: Table, notes: Sequence[str]) -> str:
    """A `table` environment, which needs the booktabs package."""
    escapes = str.maketrans(_LATEX)
    header, *rows = (
        " & ".join(cell.translate(escapes) for cell in row) + r" \\"
        for row in _rows(table.cells)
    )
    lines = [
        r"\begin{table}\centering\small",
        rf"\caption{{{' '.join([table.title + '.', *notes]).translate(escapes)}}}",
        rf"\begin{{tabular}}{{{'l' * table.cells.shape[1]}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _rows(cells: pd.DataFrame) -> list[list[Any]]:
    return [list(cells.columns), *cells.to_numpy().tolist()]
