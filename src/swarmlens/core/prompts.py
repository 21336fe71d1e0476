"""Prompt templates: reading a user's edits, and turning a view into a request."""

from collections.abc import Collection, Mapping, MutableMapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from jinja2 import DictLoader, StrictUndefined, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from swarmlens.errors import InputError
from swarmlens.models.request import ChatMessage, Picture, Request
from swarmlens.text import fold, pick, quote, read_text

MAX_TEMPLATE_BYTES = 100_000
_MOST_SYSTEMS = 10_000
_BACKUPS = ("~", ".bak", ".orig", ".old")


@dataclass(frozen=True)
class View:
    """All that an agent may know when it is asked. A game's subclass adds the fields that its templates use."""

    template: str
    pictures: tuple[Picture, ...]
    steady: ClassVar[tuple[str, ...]] = ()
    """Immutable fields that seldom vary. A system message that reads no others is rendered once for each of theirs."""

    def variables(self) -> Mapping[str, Any]:
        """Return what the templates can read, by name."""
        return vars(self)

    def with_variables(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with other values of some variables."""
        return replace(self, **changes)

    def finish(self, prompt: str) -> str:
        """Make any last change to the filled template."""
        return prompt

    def placeholder_fields(self) -> Mapping[str, object]:
        """Return fields for a dry run's answer, where one that is made up from the schema would end the game early."""
        return {}


def read_templates(defaults: Path | Mapping[str, str], edits: Path | None) -> dict[str, bytes]:
    """Return a game's templates, with those found in the folder `edits` in place of its own."""
    if isinstance(defaults, Path):
        defaults = {path.name: read_text(path, MAX_TEMPLATE_BYTES) for path in sorted(defaults.glob("*.txt"))}
    texts = dict(defaults)
    if edits is not None:
        for name, path in _edited_templates(edits, texts).items():
            texts[name] = read_text(path, MAX_TEMPLATE_BYTES)
            if texts[name].startswith("{\\rtf"):
                raise InputError(f"{quote(path)} is rich text; save it as plain text")
    return {name: (text.strip() + "\n").encode() for name, text in texts.items()}


def _edited_templates(folder: Path, names: Collection[str]) -> dict[str, Path]:
    """Find the file for each edited template. An edit that would be passed over is an error."""
    by_stem = {fold(name.removesuffix(".txt")): name for name in names}
    edited: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        meant = by_stem.get(fold(path.name.partition(".")[0]))
        if path.suffix.lower() == ".txt":
            name = pick(f"template in {quote(folder)}:", path.name, names)
            if edited.setdefault(name, path) != path:
                raise InputError(f"two templates in {quote(folder)} differ only in how their names are spelled")
        elif meant and path.is_file() and not path.name.endswith(_BACKUPS):
            raise InputError(
                f"{quote(path)} would not be used; save it as plain text named {meant}, or move it out of the folder"
            )
    if not edited:
        raise InputError(
            f"prompts {quote(folder)} is neither 'default' nor a folder of .txt templates; "
            "`swarmlens prompts GAME --out DIR` writes one"
        )
    return edited


class _Sandbox(ImmutableSandboxedEnvironment):
    _safe: ClassVar[dict[tuple[type, str], bool]] = {}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Jinja decides this by the type and the name alone, with a dozen checks each time."""
        if (key := (type(obj), attr)) not in self._safe:
            self._safe[key] = super().is_safe_attribute(obj, attr, value)
        return self._safe[key]

    def make_globals(self, d: MutableMapping[str, Any] | None) -> dict[str, Any]:
        """Jinja's own chain of mappings is copied for every template and include, at a third of the time to render."""
        return {**self.globals, **(d or {})}


class Prompts:
    """A set of templates, run in a sandbox because they are shared between researchers."""

    def __init__(self, templates: Mapping[str, bytes]) -> None:
        self._environment = _Sandbox(
            loader=DictLoader({name: text.decode() for name, text in templates.items()}),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            cache_size=-1,
        )
        # These ignore the seed, so a prompt that used them would be paid for again on every rerun.
        del self._environment.filters["random"], self._environment.globals["lipsum"]
        self._system_source = templates.get("system.txt", b"").decode()
        self._systems: dict[tuple[object, ...], str] = {}

    def request(self, view: View) -> Request:
        """Return the system and the user message for a view."""
        return Request((ChatMessage("system", self.system(view)), self.user_message(view)))

    def user_message(self, view: View) -> ChatMessage:
        text = view.finish(self._render(view.template, view.variables()))
        if not text:
            raise InputError(f"prompt template {view.template} yields no text")
        return ChatMessage("user", text, view.pictures)

    def retry(self, view: View, problem: str) -> str:
        """Return the words that ask again. They give the `problem` with the last reply, and never its text."""
        return self._render("retry.txt", {**view.variables(), "problem": problem})

    def system(self, view: View) -> str:
        key = (view.steady, *(getattr(view, name) for name in view.steady))
        if (text := self._systems.get(key)) is None:
            text = self._render("system.txt", view.variables())
            if len(self._systems) < _MOST_SYSTEMS and self._system_reads <= {*view.steady}:
                self._systems[key] = text
        return text

    @cached_property
    def _system_reads(self) -> set[str | None]:
        """Every name in it, since a variable can hide one of Jinja's own. None stands for what an include may read."""
        tree = self._environment.parse(self._system_source)
        names = (node.name for node in tree.find_all(nodes.Name))
        return {*names, *(None for _ in meta.find_referenced_templates(tree))}

    def _render(self, template: str, variables: Mapping[str, object]) -> str:
        try:
            return self._environment.get_template(template).render(variables).strip()
        except TemplateSyntaxError as error:
            raise InputError(f"prompt template {error.name}, line {error.lineno}: {error.message}") from None
        except Exception as error:  # A template is the user's program, and can fail in any way.
            known = ", ".join(name for name in variables if name != "template")
            raise InputError(f"prompt template {template}, or one it includes: {error} (variables: {known})") from None
