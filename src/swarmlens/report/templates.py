"""The HTML templates. Whatever they are given stays text."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from swarmlens.report.tables import Table

_ESTIMATE = re.compile(r"(-?[\d.]+) (\[-?[\d.]+, -?[\d.]+\])")


@cache
def templates() -> Environment:
    loader = PackageLoader("swarmlens.report", "web")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"as_estimate": _ESTIMATE.fullmatch, "grouped": "{:,}".format, "filled": _filled}
    environment.filters |= {"words": lambda name: name.replace("_", " "), "split_mark": _split_mark}
    return environment


def _split_mark(sentence: str) -> tuple[str, str]:
    """Return the mark, such as SIMULATED, with which a sentence starts, and the rest of it."""
    marked = re.fullmatch(r"([A-Z, ]+): (.*)", sentence, re.DOTALL)
    return (marked[1], marked[2]) if marked else ("", sentence)


def _filled(columns: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    return {name: cells for name, cells in columns.items() if any(cells)}


def for_notebook(tables: dict[str, Table]) -> str:
    """Tables under their titles, with no style that would fight a notebook's theme."""
    return templates().get_template("notebook.html").render(tables=tables)
