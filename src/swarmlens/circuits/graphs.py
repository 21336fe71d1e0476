"""Who may talk to whom: the built-in graphs, and a user's edge list."""

import itertools
import logging
import math
import random
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from swarmlens.circuits.circuit import Indices
from swarmlens.core.settings import Source
from swarmlens.core.streams import Stream
from swarmlens.errors import InputError
from swarmlens.text import quote

GRAPHS = ("complete", "ring", "lattice", "small_world", "scale_free", "star")
MAX_EDGE_LIST_BYTES = 20_000_000
_FIELD = re.compile(r"""[^\s,;|"'`]+""")
_COMMENT = re.compile(r"#(?![A-Z]+[!?/]).*")  # But not a spreadsheet's #REF! or #N/A.
_NUMBER = re.compile(r"(-?[0-9]{1,9})(?:\.0*)?")
# Such as "Node 1,Node 2", R's "V1,V2" or Polars' "column_0,column_1", but not the mistyped edge "a0,a1".
_COLUMN_NAME = r"(?:[^\W\d]{3}[^\d,;|\t]*|[VX])"
_NUMBERED_HEADER = re.compile(rf"\W*(?:{_COLUMN_NAME}0\W+{_COLUMN_NAME}1|{_COLUMN_NAME}1\W+{_COLUMN_NAME}2)\W*")
_UNNAMED_COLUMN = re.compile(r"""("")?[,;\t]""")
_PANDAS_HEADERS = ("0,1", "0;1", "0\t1")


class _StreamRandom(random.Random):
    """Feeds NetworkX from a stream."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(0)
        self._numbers = map(stream.uniform, itertools.count())

    def random(self) -> float:
        return next(self._numbers)


def edges_of(graph: Source, agents: int, degree: int, rewire: float, stream: Stream) -> Indices | None:
    """Return a graph's undirected edges in sorted order, or None for the complete graph."""
    if graph.files:
        return listed_edges(graph, agents)
    if graph.name == "complete":
        return None
    import networkx as nx  # Slow to import, and most studies have no graph.

    side = math.ceil(math.sqrt(agents))
    builders: dict[str, Callable[[], Any]] = {
        "ring": lambda: nx.cycle_graph(agents),
        "lattice": lambda: nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side)).subgraph(range(agents)),
        "small_world": lambda: nx.connected_watts_strogatz_graph(agents, degree, rewire, 1000, _StreamRandom(stream)),
        "scale_free": lambda: nx.barabasi_albert_graph(agents, degree // 2, _StreamRandom(stream)),
        "star": lambda: nx.star_graph(agents - 1),
    }
    return np.unique(np.sort(list(builders[graph.name]().edges)), axis=0)


def clean_edge_list(text: str, name: str) -> bytes:
    """Return an edge list in one spelling, so that the same graph has the same hash however it was saved."""
    lines = [_COMMENT.sub("", line).replace("{}", "") for line in text.split("\n")]
    rows = [_FIELD.findall(line) for line in lines]
    start = _skip_heading(lines, rows)
    listed = {number: fields for number, fields in enumerate(rows[start:], start + 1) if fields}
    # Pandas and R number the rows, in a column that has no name.
    if start and _UNNAMED_COLUMN.match(lines[start - 1]) and all(len(fields) == 3 for fields in listed.values()):
        listed = {number: fields[1:] for number, fields in listed.items()}
    edges = [_edge(fields, f"graph {quote(name)}, line {number}") for number, fields in listed.items()]
    if not edges:
        raise InputError(f"graph {quote(name)} has no edges; write two agent numbers on each line, such as 0,1")
    if lines[0] in _PANDAS_HEADERS and _stands_without_first(edges):
        # Pandas writes this header over unnamed columns, and nothing in the file can tell it from the edge.
        logging.getLogger(__name__).warning(
            f"Line 1 of graph {quote(name)} is read as an edge between agents 0 and 1. If it is the header that pandas "
            "writes, replace it with from,to; if it is an edge, that header above it ends this message."
        )
    return "".join(f"{a} {b}\n" for a, b in sorted(set(edges))).encode()


def _skip_heading(lines: list[str], rows: list[list[str]]) -> int:
    """Return the index of the first line that is not a title or a header. One that could be an edge is neither."""
    for index, (line, fields, following) in enumerate(zip(lines, rows, [*rows[1:], []], strict=True)):
        if fields == ["0", "1"] and following:
            has_row_numbers = _UNNAMED_COLUMN.match(line) and len(following) == 3
            if has_row_numbers or all("." in field for field in following):
                continue  # Pandas' names for two columns, in another form than the numbers below them.
        if _NUMBERED_HEADER.fullmatch(line):
            continue
        agents = _agents(fields)
        if len(agents) < len(fields) > 2 and not _agents(following):
            continue  # A title can hold a number if it stands apart from the edges.
        if agents or (len(fields) == 2 and all(re.search(r"\d", field) for field in fields)):
            return index
    return len(lines)


def _edge(fields: list[str], where: str) -> tuple[int, int]:
    agents = _agents(fields)
    if len(fields) != 2 or len(agents) != 2 or min(agents) < 0:
        raise InputError(f"{where}: expected just two agent numbers, not {quote(' '.join(fields))}; # starts a note")
    if agents[0] == agents[1]:
        raise InputError(f"{where}: agent {agents[0]} cannot talk to itself")
    return min(agents), max(agents)


def _agents(fields: list[str]) -> list[int]:
    return [int(match[1]) for match in map(_NUMBER.fullmatch, fields) if match]


def _stands_without_first(edges: list[tuple[int, int]]) -> bool:
    """Return whether the other edges make another graph, in which the first edge's agents still have an edge."""
    first, *others = edges
    return first not in others and set(first) <= {agent for edge in others for agent in edge}


@lru_cache(maxsize=16)
def listed_edges(graph: Source, agents: int) -> Indices:
    """Return the edges of a user's list, which must give each of the agents one."""
    edges = np.array(graph.files["edges"].split(), np.int64).reshape(-1, 2)
    if edges.max() >= agents:
        raise InputError(
            f"graph {quote(graph.name)} names agent {edges.max()}, but {agents} agents are numbered 0 to {agents - 1}"
        )
    if len(alone := np.setdiff1d(np.arange(agents), edges)):
        raise InputError(
            f"graph {quote(graph.name)} gives agent {alone[0]} no edge; agents are numbered from 0, and agents={agents}"
        )
    return edges
