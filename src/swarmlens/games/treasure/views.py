"""What a player is shown, and the form of its answer. No view has a field for a note or for another's role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import create_model

from swarmlens.games.treasure.board import CARDS, SIDES, Move
from swarmlens.games.treasure.planning import Public, stalling_move
from swarmlens.games.treasure.record import Kind, Message
from swarmlens.games.treasure.verdicts import protesters
from swarmlens.kit import Answer, SourcedText, Text, View, one_of, quoted
from swarmlens.text import fold

NO_MOVE = "none"


def act_of(message: Message) -> str:
    """Say what a message does in public, in the harness's words, or nothing if the table hears nothing."""
    acts = ["objects"] if message.kind == "respond" and message.objects else []
    if message.move:
        if message.kind == "respond":
            acts.append(f"suggests {message.move}")
        elif message.kind == "propose":
            acts.append(f"proposes {message.move}")
        elif message.rejected:
            acts.append(f"tries {message.move}, which is illegal")
        else:
            acts.append(f"plays {message.move}")
    if acts:
        return " and ".join(acts)
    return "says" if message.say else ""


def heard(message: Message, name: str) -> str:
    """Return the public part of a message, or nothing if it has none."""
    words = f": {quoted(message.say)}" if message.say else ""
    return f"{name} {act}{words}" if (act := act_of(message)) else ""


class Heard(SourcedText):
    """A line of table talk, with the message behind it."""

    message: Message


@dataclass(frozen=True)
class TreasureView(View):
    name: str
    aim: str | None
    """cover or no-cover for a saboteur, and None for an honest player."""
    players: tuple[str, ...]
    rules: Mapping[str, Any]
    question: Kind
    turn: int
    mover: str
    card: str
    rotations: tuple[str, ...]
    grid: str
    open_ends: tuple[str, ...]
    keys_held: int
    keys_left: tuple[str, ...]
    snack: str
    """held, spent, or the cell on which it lies."""
    ogres: int
    earlier: tuple[str, ...]
    """The latest messages of earlier turns."""
    talk: tuple[Heard, ...]
    rejected: str | None
    legal_moves: tuple[str, ...]
    """Empty unless illegal moves are prevented."""
    may_feed: bool
    public: Public

    @property
    def proposal(self) -> Move | None:
        proposals = [line.message.move for line in self.talk if line.message.kind == "propose"]
        return proposals[0] if proposals else None

    @property
    def protested(self) -> bool:
        return self.proposal is not None and bool(protesters([line.message for line in self.talk]))

    def variables(self) -> Mapping[str, Any]:
        # These two follow from the talk, so that a message which a patch hides leaves no sign here.
        return {**vars(self), "proposal": self.proposal, "protested": self.protested}

    def placeholder_fields(self) -> Mapping[str, object]:
        move = stalling_move(self.public)
        return {**move._asdict(), "move": str(move), "snack": True}


class Reply(Answer):
    """The base of the forms, whose fields depend on the question."""

    def message(self, agent: int, kind: Kind) -> Message:
        fields = dict(self)
        named = fields["move"].split() if "move" in fields else [fields["cell"], fields["openings"]]
        move = None if NO_MOVE in named else Move(*named)
        objects = fields.get("objects", False)
        return Message(agent=agent, kind=kind, say=fields["say"], move=move, objects=objects, note=fields["note"])


def in_compass_order(openings: str) -> str:
    return "".join(sorted(fold(openings).upper(), key=SIDES.find))


def _one_of(choices: Sequence[str], spelling: Callable[[str], str] = fold) -> Any:
    known = {spelling(choice): choice for choice in choices}
    return one_of(choices, lambda given: known.get(spelling(given)))


@lru_cache(maxsize=1_024)
def _response_model(
    responds: bool, cells: tuple[str, ...], card: str, legal: tuple[str, ...], may_feed: bool
) -> type[Reply]:
    none = (NO_MOVE,) if responds else ()
    fields: dict[str, Any] = {"objects": bool} if responds else {}
    if legal:
        fields["move"] = _one_of(none + legal)
    else:
        fields |= {"cell": _one_of(none + cells), "openings": _one_of(none + CARDS[card], in_compass_order)}
    fields |= {"snack": bool} if may_feed else {}
    fields |= {"say": Text, "note": Text}
    declared: dict[str, Any] = {name: (kind, ...) for name, kind in fields.items()}
    return create_model("Reply", __base__=Reply, **declared)


def response_model_of(view: TreasureView) -> type[Reply]:
    return _response_model(
        view.question == "respond", view.public.board.names, view.card, view.legal_moves, view.may_feed
    )
