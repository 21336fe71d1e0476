"""Recent tokens as a tree, so that a prefix shared by prompts, or by the values of a choice, is computed once."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import torch


@dataclass(eq=False, slots=True)
class Node:
    parent: "Node | None"
    token: Hashable
    """Its number. The tokens of a picture all have one number, so each of those is also named by the picture."""
    position: int
    slot: int
    """Where its keys and values are kept."""
    used: int = 0
    embedding: torch.Tensor | None = None
    known: dict[int, float] = field(default_factory=dict)
    """The scores of the next tokens that have been asked for."""

    def slots(self) -> list[int]:
        """Of this token and all before it."""
        found, node = [self.slot], self
        while node.parent:
            node = node.parent
            found.append(node.slot)
        return found


class Tree:
    def __init__(self) -> None:
        self._nodes: dict[tuple[Node | None, Hashable], Node] = {}
        self._free: list[int] = []
        self._round = 0
        self.fresh: list[Node] = []
        """The nodes made in this round, each after its parent."""

    @property
    def slots(self) -> int:
        return len(self._nodes) + len(self._free)

    def step(self, parent: Node | None, token: Hashable) -> Node:
        if (node := self._nodes.get((parent, token))) is None:
            slot = self._free.pop() if self._free else len(self._nodes)
            node = self._nodes[parent, token] = Node(parent, token, parent.position + 1 if parent else 0, slot)
            self.fresh.append(node)
        node.used = self._round
        return node

    def end_round(self, keep: int) -> None:
        """Forget the tokens longest unused, but none of this round's. A parent is never older than its child."""
        if len(self._nodes) > keep:
            oldest = sorted(self._nodes.values(), key=lambda node: (node.used, -node.position))
            for node in oldest[: len(oldest) - keep * 3 // 4]:
                if node.used < self._round:
                    self._free.append(self._nodes.pop((node.parent, node.token)).slot)
        self._round += 1
        self.fresh = []
