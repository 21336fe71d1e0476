"""A table as Markdown or LaTeX, to paste into a post or a paper. No cell or note can act as markup."""

import re
from collections.abc import Iterable

from swarmlens.report.tables import Table

# An underscore inside a word is not emphasis, and a bracket starts a link only where another or a parenthesis follows.
_MARKDOWN = re.compile(r"[\\`*<>|&~$@{}]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=//)|(?<=www)\.|\[(?=[\[^])")
_MARKDOWN_BLOCK = re.compile(r"^(\d*)([-+#=.)])")
_LATEX = str.maketrans(
    {letter: rf"\{letter}" for letter in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def as_markdown(table: Table) -> str:
    """Write a pipe table, with each note as a paragraph below it."""

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_markdown, cells))} |"

    paragraphs = [_MARKDOWN_BLOCK.sub(r"\1\\\2", _markdown(note)) for note in table.notes]
    if columns := table.keys | table.values:
        rows = map(line, zip(*columns.values(), strict=True))
        paragraphs.insert(0, "\n".join([line(columns), line(["---"] * len(columns)), *rows]))
    return "\n\n".join(paragraphs) + "\n"


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def as_latex(table: Table) -> str:
    """Write a table that needs no package. The notes are inside it, so that they are pasted with it."""

    def line(cells: Iterable[str]) -> str:
        text = " & ".join(map(_latex, cells))
        # After the end of the row above, these would be read as options of that command.
        return rf"{{}}{text} \\" if text.startswith(("[", "*")) else rf"{text} \\"

    lines = [r"\begin{table}"]
    if columns := table.keys | table.values:
        lines += [rf"\begin{{tabular}}{{{'l' * len(columns)}}}", r"\hline", line(columns), r"\hline"]
        lines += [*map(line, zip(*columns.values(), strict=True)), r"\hline", r"\end{tabular}"]
    lines += [rf"\par{{\footnotesize {_latex(note)}\par}}" for note in table.notes]
    return "\n".join([*lines, r"\end{table}", ""])


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


MARKUP = {"markdown": as_markdown, "latex": as_latex}
