"""What a call asks of the network, and the plain way to answer it: one whole forward pass for each continuation."""

from dataclasses import dataclass, field
from typing import Any

import torch

from swarmlens.models.local.chat import Prompt, Tokens
from swarmlens.models.local.draws import Scores
from swarmlens.models.local.loading import Loaded


@dataclass(eq=False)
class Read:
    """The scores of the next token, once these tokens have followed a prompt's head."""

    tokens: Tokens
    wanted: list[int] | None = None
    """None means the whole vocabulary."""
    scores: Scores = field(init=False)

    def fill(self, row: torch.Tensor) -> None:
        self.scores = (row if self.wanted is None else row[self.wanted]).numpy()


def normalised(logits: torch.Tensor) -> torch.Tensor:
    return logits.float().log_softmax(-1).cpu()


def on_device(inputs: dict[str, Any], network: Any) -> dict[str, Any]:
    return {
        name: value.to(network.device, network.dtype if value.is_floating_point() else None)
        if isinstance(value, torch.Tensor)
        else value
        for name, value in inputs.items()
    }


def read_plainly(loaded: Loaded, prompt: Prompt, reads: list[Read]) -> None:
    """Slow, and right for any architecture, since it uses the network just as the library does."""
    start, waiting = len(prompt.head), sorted(reads, key=lambda read: len(read.tokens))
    while waiting:
        tokens = waiting[-1].tokens
        inputs = dict(prompt.inputs, input_ids=torch.tensor([prompt.head + tokens]))
        for name in (name for name in inputs if name == "attention_mask" or name.endswith("token_type_ids")):
            # The prompt ends in text, so its last entry is right for the answer too.
            marks = inputs[name]
            inputs[name] = torch.cat([marks[:, :start], marks[:, -1:].expand(1, len(tokens))], 1)
        keep = len(tokens) + 1
        logits = loaded.network(**on_device(inputs, loaded.network), use_cache=False, logits_to_keep=keep).logits
        for read in [read for read in waiting if tokens[: len(read.tokens)] == read.tokens]:
            read.fill(normalised(logits[0, len(read.tokens) - keep]))
            waiting.remove(read)
