"""Between text and tokens: the chat template, pictures, and the join between a prompt and its answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache, partial
from itertools import groupby
from typing import Any

from jinja2 import TemplateError
from PIL import Image

from swarmlens.errors import InputError
from swarmlens.models.local.loading import Loaded
from swarmlens.models.request import ChatMessage, Picture, Request
from swarmlens.text import brief

Tokens = tuple[int, ...]

# Some templates tell the model the date. With the real one, a stored call and a new one would get other prompts.
_TODAY = datetime(2026, 1, 1)
_ASKS_THE_DATE = re.compile(r"""strftime_now\(\s*(['"])(?P<format>.*?)\1\s*\)""")
_ANSWER = "{the answer goes here}"


@dataclass(eq=False)
class Prompt:
    head: Tokens
    """The tokens up to the last special one. No answer can change how they are split."""
    tail: str
    """The text from that special token on. It is split together with the answer."""
    pictures: tuple[Picture, ...]
    inputs: dict[str, Any]
    """All that the processor made, for the network."""
    changes: list[str]
    """How the prompt had to differ from the request."""
    reused: int | None = None
    """How many of its tokens were already in the cache."""


class Chat:
    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._tokenizer = loaded.processor.tokenizer if loaded.sees else loaded.processor
        special = {at: token.content for at, token in self._tokenizer.added_tokens_decoder.items() if token.special}
        self.special = frozenset(special)
        self.size = len(self._tokenizer)
        spellings = {*special.values(), str(getattr(loaded.processor, "image_token", ""))} - {""}
        self._spelled = re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)")
        # A cached method would make a cycle, which would keep the weights in memory after the run.
        self.encode = lru_cache(maxsize=4_096)(partial(_encode, self._tokenizer))

    def after(self, prompt: Prompt, answer: str) -> Tokens:
        """Return the tokens that follow the prompt's head, when the answer starts with this text."""
        return self.encode(prompt.tail + answer)[1:]

    def before_text(self, prompt: Prompt) -> Tokens:
        """Return the tokens that lead from the prompt's head to free text, whose first token holds its own space."""
        return self.encode(prompt.tail.rstrip(" "))[1:]

    def spell(self, tokens: Sequence[int]) -> str:
        """Return the text of tokens in the middle of a line. At the start of one, some tokenizers drop a space."""
        anchor = self.encode("x")
        return self._decode([*anchor, *tokens])[len(self._decode(anchor)) :]

    def _decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

    @cached_property
    def numeric(self) -> dict[int, str]:
        """The tokens that can be part of a number, or can end one."""
        spelled = {token: self.spell([token]) for token in range(self.size)}
        return {
            token: text for token, text in spelled.items() if re.fullmatch(r"(?s) ?[-.0-9]*|[,\]}].*", text) and text
        }

    def prompt(self, request: Request) -> Prompt:
        loaded = self._loaded
        if request.pictures and not loaded.sees:
            raise InputError(f"hf:{loaded.name} cannot see images; add --set crops=text, or choose a vision model")
        # What one agent wrote is in the next one's prompt, where it must not end a turn or stand for a picture.
        given = [message for message in request.messages if message.text or message.role == "user"]
        messages = [replace(message, text=self._spelled.sub(_broken, message.text)) for message in given]
        changes = [] if messages == given else ["special tokens broken up"]
        try:
            text = self._render(messages)
        except TemplateError:
            changes.append("system message joined to the user's")
            as_user = [replace(message, role="user") if message.role == "system" else message for message in messages]
            try:
                text = self._render(as_user)
            except TemplateError as error:
                raise InputError(f"the chat template of hf:{loaded.name} cannot be used: {brief(error)}") from None
        inputs = self._process(text, request.pictures)
        tail = text[max((found.start() for found in self._spelled.finditer(text)), default=0) :]
        tokens, ending = tuple(inputs["input_ids"][0].tolist()), self.encode(tail)[1:]
        head = tokens[: len(tokens) - len(ending)]
        if head + ending != tokens:
            raise InputError(f"hf:{loaded.name} cannot be used: its processor and its tokenizer disagree")
        return Prompt(head, tail, request.pictures, inputs, changes)

    def _render(self, messages: list[ChatMessage]) -> str:
        """Return the conversation up to an answer's first character, with whatever space the template puts there."""
        turns: list[dict[str, Any]] = []
        # Many templates insist that the roles alternate.
        for role, group in groupby([*messages, ChatMessage("assistant", _ANSWER)], lambda message: message.role):
            joined = list(group)
            said = "\n\n".join(message.text for message in joined)
            images = [{"type": "image"} for message in joined for _ in message.pictures]
            parts = [*images, {"type": "text", "text": said}]
            turns.append({"role": role, "content": parts if self._loaded.sees else said})
        whole = self._loaded.processor.apply_chat_template(turns, tokenize=False, chat_template=self._template)
        text: str = whole.rpartition(_ANSWER)[0]
        # A template may rightly leave out the model's own earlier thinking.
        if any(message.text.strip() not in text for message in messages if message.role != "assistant"):
            raise TemplateError("it leaves out part of the prompt")
        return text

    @cached_property
    def _template(self) -> str:
        """The model's chat template, with a fixed date wherever it asks for today's."""
        template = self._loaded.processor.chat_template
        template = template["default"] if isinstance(template, dict) else template
        return _ASKS_THE_DATE.sub(lambda call: repr(_TODAY.strftime(call["format"])), template)

    def _process(self, text: str, pictures: tuple[Picture, ...]) -> dict[str, Any]:
        processor = self._loaded.processor
        # As in the library: a text model's template writes its own opening token, and a vision model's may not.
        opened = not self._loaded.sees or text.startswith(self._tokenizer.bos_token or "\0")
        options: dict[str, Any] = {"add_special_tokens": not opened, "return_tensors": "pt"}
        if pictures:
            options["images"] = [[Image.fromarray(picture.pixels) for picture in pictures]]
            if hasattr(processor.image_processor, "do_image_splitting"):
                options["do_image_splitting"] = False  # It would blow a small crop up into a dozen tiles.
        return dict(processor(text=[text], **options))


def _encode(tokenizer: Any, text: str) -> Tokens:
    return tuple(tokenizer.encode(text, add_special_tokens=False))


def _broken(special: re.Match[str]) -> str:
    return f"{special[0][0]}\N{ZERO WIDTH SPACE}{special[0][1:]}"
