"""A table of text, and its forms: terminal, Markdown, LaTeX. Whatever a cell holds stays text in each."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from archlab.dashboards.tables.formats import MISSING

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    '"': "''",
    "[": "{[}",  # at the start of a row, [ and * would be read as options of the line break
    "*": "{*}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "\n": " ",
    MISSING: "--",
}


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Sequence[str]]
    left: Collection[str] = ()  # the columns of words; the others hold numbers
    caption: str = ""
    keys: Mapping[str, Sequence[float]] = field(default_factory=dict)  # what to sort columns of numbers by

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    def __rich__(self) -> RichTable:
        table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in self.columns:
            table.add_column(Text(name), justify="left" if name in self.left else "right", overflow="fold")
        for row in self.rows:
            table.add_row(*map(Text, row))
        return table

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text).replace("\n", " ")

        rule = [":--" if name in self.left else "--:" for name in self.columns]
        lines = [map(escaped, self.columns), rule, *(map(escaped, row) for row in self.rows)]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{escaped(self.caption)}\n"

    def latex(self, label: str) -> str:
        """A float across the page's columns, which shrinks to the line if it is wider."""
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table*}[t]",
            r"\centering",
            rf"\caption{{{_latex(self.caption)}}}",
            rf"\label{{tab:{re.sub(r'[^A-Za-z0-9_.]+', '-', label)}}}",
            r"\medskip\small\setlength{\tabcolsep}{3pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            self.tabular().rstrip() + "}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def tabular(self) -> str:
        numeric = [name not in self.left for name in self.columns]
        rows = [list(map(_latex, row, numeric)) for row in self.rows]
        lines = [
            rf"\begin{{tabular}}{{{''.join('r' if number else 'l' for number in numeric)}}}",
            r"\toprule",
            " & ".join(map(_latex, self.columns)) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


def _latex(text: str, number: bool = False) -> str:
    dash = {"-": "$-$", "+": "$+$"} if number else {}
    return re.sub(r"-(?=-)", "-\0", text).translate(str.maketrans(_LATEX | dash | {"\0": "{}"}))
