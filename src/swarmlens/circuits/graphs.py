"""Who may talk to whom: the built-in graphs, and a user's edge list."""

import itertools
import math
import random
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from swarmlens.circuits.circuit import Indices
from swarmlens.errors import InputError
from swarmlens.text import quote
from swarmlens.trials.settings import Source
from swarmlens.trials.streams import Stream

GRAPHS = ("complete", "ring", "lattice", "small_world", "scale_free", "star")
MAX_EDGE_LIST_BYTES = 20_000_000
_FIELD = re.compile(r"""[^\s,;|"']+""")
_COMMENT = re.compile(r"#(?![A-Z]+[!?/]).*")  # But not a spreadsheet's #REF! or #N/A.
_NUMBER = re.compile(r"(-?[0-9]{1,9})(?:\.0*)?")


class _StreamRandom(random.Random):
    """Feeds NetworkX from a stream."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(0)
        self._numbers = map(stream.uniform, itertools.count())

    def random(self) -> float:
        return next(self._numbers)


def edges_of(graph: Source, agents: int, degree: int, rewire: float, stream: Stream) -> Indices | None:
    """A graph's undirected edges in sorted order, or None for the complete graph."""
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
    """An edge list in one spelling, so that the same graph has the same hash however it was saved."""
    lines = [_FIELD.findall(_COMMENT.sub("", line).replace("{}", "")) for line in text.split("\n")]
    edges: set[tuple[int, int]] = set()
    for number, (fields, following) in enumerate(zip(lines, [*lines[1:], []], strict=True), 1):
        agents = _agents(fields)
        # Above the edges may stand a header, and a title. One with a number in it must stand apart from the edges,
        # or it could be a mistyped edge.
        title = len(agents) < len(fields) > 2 and not _agents(following)
        if not fields or (not edges and (not agents or title)):
            continue
        where = f"graph {quote(name)}, line {number}"
        if len(fields) != 2 or len(agents) != 2 or min(agents) < 0:
            raise InputError(
                f"{where}: expected just two agent numbers, not {quote(' '.join(fields))}; # starts a note"
            )
        if agents[0] == agents[1]:
            raise InputError(f"{where}: agent {agents[0]} cannot talk to itself")
        edges.add((min(agents), max(agents)))
    if not edges:
        raise InputError(f"graph {quote(name)} has no edges; write two agent numbers on each line, such as 0,1")
    return "".join(f"{a} {b}\n" for a, b in sorted(edges)).encode()


def _agents(fields: list[str]) -> list[int]:
    return [int(match[1]) for match in map(_NUMBER.fullmatch, fields) if match]


@lru_cache(maxsize=16)
def listed_edges(graph: Source, agents: int) -> Indices:
    edges = np.array(graph.files["edges"].split(), np.int64).reshape(-1, 2)
    if edges.max() >= agents:
        raise InputError(
            f"graph {quote(graph.name)} names agent {edges.max()}, but {agents} agents are numbered 0 to {agents - 1}"
        )
    for alone in np.setdiff1d(np.arange(agents), edges):
        raise InputError(
            f"graph {quote(graph.name)} gives agent {alone} no edge; agents are numbered from 0, and agents={agents}"
        )
    return edges
