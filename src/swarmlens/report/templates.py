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
    return environment


def _filled(columns: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    return {name: cells for name, cells in columns.items() if any(cells)}


def for_notebook(tables: dict[str, Table]) -> str:
    """Tables under their titles, with no style that would fight a notebook's theme."""
    return templates().get_template("notebook.html").render(tables=tables)
