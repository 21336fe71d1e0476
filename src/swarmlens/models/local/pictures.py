"""What a vision model makes of a picture, kept so that a repeated one is encoded once."""

from contextlib import suppress
from typing import Any

import torch

from swarmlens.models.local.chat import Prompt
from swarmlens.models.local.loading import Loaded
from swarmlens.models.local.reads import on_device

_KEPT_TOKENS = 32_768


class _Caught(Exception):
    pass


class Pictures:
    def __init__(self, loaded: Loaded) -> None:
        self._network = loaded.network
        self._kept: dict[tuple[str, ...], torch.Tensor] = {}

    def embeddings(self, prompt: Prompt) -> dict[int, torch.Tensor]:
        """Return the vectors that stand for the prompt's pictures, by position."""
        if not prompt.pictures:
            return {}
        places = [at for at, token in enumerate(prompt.head) if token == self._network.config.image_token_id]
        key = tuple(picture.hash for picture in prompt.pictures)
        self._kept[key] = rows = self._kept.pop(key) if key in self._kept else self._encode(prompt)[places]
        while sum(map(len, self._kept.values())) > _KEPT_TOKENS:
            del self._kept[next(iter(self._kept))]
        return dict(zip(places, rows, strict=True))

    def _encode(self, prompt: Prompt) -> torch.Tensor:
        """Run the network as far as its text decoder. Each family encodes pictures its own way, but all pass there."""
        given: dict[str, Any] = {}

        def catch(_module: object, _arguments: object, named: dict[str, Any]) -> None:
            given.update(named)
            raise _Caught

        with self._network.get_decoder().register_forward_pre_hook(catch, with_kwargs=True), suppress(_Caught):
            self._network(**on_device(prompt.inputs, self._network), use_cache=False)
        embeddings: torch.Tensor = given.pop("inputs_embeds")
        for name, value in given.items():
            if isinstance(value, dict | list) or (isinstance(value, torch.Tensor) and value.ndim > 2):
                raise NotImplementedError(f"the decoder also learns of a picture through {name}")
        return embeddings[0]
