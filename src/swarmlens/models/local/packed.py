"""The fast way to answer reads: the new tokens of all calls in one row, each masked to see only its own past."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from swarmlens.models.local.chat import Prompt
from swarmlens.models.local.loading import Loaded
from swarmlens.models.local.pictures import Pictures
from swarmlens.models.local.reads import Read, normalised
from swarmlens.models.local.tree import Node, Tree


class _Slots(DynamicCache):
    """Every layer's keys and values, by slot. A pass writes some slots, and then attends to some."""

    def __init__(self) -> None:
        super().__init__()
        self.stores: dict[tuple[int, str], torch.Tensor] = {}
        self.size = 0
        self.written = self.seen = torch.empty(0)

    def update(self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        return self._exchange((layer, "keys"), keys), self._exchange((layer, "values"), values)

    def _exchange(self, name: tuple[int, str], states: torch.Tensor) -> torch.Tensor:
        rows = states[0].transpose(0, 1)
        store = self.stores.get(name, rows[:0])
        if len(store) < self.size:
            store, old = rows.new_empty((self.size * 3 // 2, *rows.shape[1:])), store
            store[: len(old)] = old
            self.stores[name] = store
        return store.index_copy_(0, self.written, rows).index_select(0, self.seen).transpose(0, 1)[None]


class Packed:
    """An exception leaves it half written: make another."""

    def __init__(self, loaded: Loaded, width: int, keep: int) -> None:
        """A pass takes `width` tokens, and about `keep` tokens are remembered."""
        self._network, self._width, self._keep = loaded.network, width, keep
        self._window: int = getattr(loaded.config, "sliding_window", None) or 0
        self._kinds = set(getattr(loaded.config, "layer_types", None) or ())
        self._tree, self._slots, self._pictures = Tree(), _Slots(), Pictures(loaded)
        # The library has renamed this argument.
        renamed = "cache" in inspect.signature(self._network.forward).parameters
        self._cache = {"cache" if renamed else "past_key_values": self._slots}

    def read(self, calls: Sequence[tuple[Prompt, list[Read]]]) -> None:
        asked: dict[Node, list[Read]] = {}
        for prompt, reads in calls:
            head = self._head(prompt)
            for read in reads:
                node = head
                for token in read.tokens:
                    node = self._tree.step(node, token)
                if read.wanted is not None and all(token in node.known for token in read.wanted):
                    read.scores = np.array([node.known[token] for token in read.wanted])
                else:
                    asked.setdefault(node, []).append(read)
        # An old token is run again when something new is asked of it, since whole rows of scores are too big to keep.
        nodes = list(dict.fromkeys([*self._tree.fresh, *asked]))
        for start in range(0, len(nodes), self._width):
            self._pass(nodes[start : start + self._width], asked)
        self._tree.end_round(self._keep)

    def _head(self, prompt: Prompt) -> Node:
        embeddings, node, before = self._pictures.embeddings(prompt), None, len(self._tree.fresh)
        pictures = tuple(picture.hash for picture in prompt.pictures)
        for at, token in enumerate(prompt.head):
            node = self._tree.step(node, pictures if at in embeddings else token)
            node.embedding = embeddings.get(at)
        if prompt.reused is None:
            prompt.reused = len(prompt.head) - (len(self._tree.fresh) - before)
        assert node
        return node

    def _pass(self, nodes: list[Node], asked: dict[Node, list[Read]]) -> None:
        def tensor(numbers: Any) -> torch.Tensor:
            return torch.as_tensor(numbers, dtype=torch.long, device=self._network.device)

        tokens = [node.token if node.embedding is None else 0 for node in nodes]
        embeddings = self._network.get_input_embeddings()(tensor(tokens))
        for at, node in enumerate(nodes):
            if node.embedding is not None:
                embeddings[at] = node.embedding
        visible, positions = self._visible(nodes)
        seen = np.flatnonzero(visible.any(0))
        self._slots.size, self._slots.seen = self._tree.slots, tensor(seen)
        self._slots.written = tensor([node.slot for node in nodes])
        here, rows = tensor([node.position for node in nodes]), [at for at, node in enumerate(nodes) if node in asked]
        logits = self._network(
            inputs_embeds=embeddings[None],
            position_ids=here[None],
            attention_mask=self._masks(torch.from_numpy(visible[:, seen]), here[:, None] - tensor(positions[seen])),
            logits_to_keep=tensor(rows),
            use_cache=True,
            **self._cache,
        ).logits
        for at, row in zip(rows, normalised(logits[0]), strict=True):
            for read in asked[nodes[at]]:
                read.fill(row)
                nodes[at].known.update(zip(read.wanted or (), map(float, read.scores), strict=False))

    def _visible(self, nodes: list[Node]) -> tuple[Any, Any]:
        """Return which slots each node attends to, and the position of each of those slots."""
        visible, positions = np.zeros((len(nodes), self._tree.slots), bool), np.zeros(self._tree.slots, int)
        rows: dict[Node | None, int] = {}
        for at, node in enumerate(nodes):
            rows[node] = at
            if node.parent in rows:
                visible[at], slots = visible[rows[node.parent]], [node.slot]
            else:
                slots = node.slots()
            visible[at, slots], positions[slots] = True, node.position - np.arange(len(slots))
        return visible, positions

    def _masks(self, visible: torch.Tensor, distance: torch.Tensor) -> Any:
        """Build the masks, sliding window included, since a network adds nothing to a mask that it is given."""

        def mask(kind: str) -> torch.Tensor:
            reach = {"full_attention": 2**62, "sliding_attention": self._window}[kind]
            hidden = ~visible.to(distance.device) | (distance >= reach)
            return (hidden.to(self._network.dtype) * torch.finfo(self._network.dtype).min)[None, None]

        masks = {
            kind: mask(kind) for kind in self._kinds or ["sliding_attention" if self._window else "full_attention"]
        }
        return masks if len(masks) > 1 else masks.popitem()[1]
