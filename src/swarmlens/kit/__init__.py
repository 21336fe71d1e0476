"""All that a game's author imports. docs/your-own-game.md is the guide, and the built-in games are written with it."""

from typing import TYPE_CHECKING

from pydantic import Field

from swarmlens.core.arrays import Int16Array, Int64Array
from swarmlens.core.chat import Chat
from swarmlens.core.cones import LaterCone, Target
from swarmlens.core.conflict import Adversary, Stakes, Talk
from swarmlens.core.edits import Edit, Reseat
from swarmlens.core.game import Game, Scene, Simulated
from swarmlens.core.generic_edits import Drop, GenericEdit, is_hidden
from swarmlens.core.group import Group
from swarmlens.core.prompts import View
from swarmlens.core.provenance import Sourced, SourcedText
from swarmlens.core.questions import Agent, Place, Question, Response, answer_stream, position
from swarmlens.core.record import Record, Turn
from swarmlens.core.results.agreement import Standing, graders, label_rows, labelled_games, rater_overviews, standing
from swarmlens.core.results.claims import Check, Claim, Evidence, alike, by_seed, check, ends, exceeds, matched
from swarmlens.core.results.damage import Damage
from swarmlens.core.results.failures import (
    BySeed,
    Observed,
    Span,
    allow_for_failures,
    averaged,
    drift_alone,
    drifts,
    failed_questions,
    failed_replies,
    failure_rate,
    gap_span,
    known,
    less,
    no_leeway,
    observe,
    tied_share,
)
from swarmlens.core.results.refits import table_with_fit, with_fit
from swarmlens.core.results.rubric import NO, YES, Channel, Item, Rubric, RubricQuestion, item_name, quoted
from swarmlens.core.results.samples import Label, Measure, Overview, Row, Sample, families
from swarmlens.core.revisable import Revisable
from swarmlens.core.rulings import Logged
from swarmlens.core.settings import Settings, Source, Value
from swarmlens.core.streams import Stream, mix, normal_at, uniform_at
from swarmlens.core.tools import ToolError
from swarmlens.core.trace import NO_ANSWER, Event, Fields, Narration
from swarmlens.defences.adversaries import adversary_measures, chosen_adversaries
from swarmlens.defences.defence import Defence, Inbox, Message, mark, note, withhold
from swarmlens.defences.desk import Desk
from swarmlens.defences.guard import is_withheld, overhear
from swarmlens.defences.settings import AttackSettings, DefenceSettings, is_defended
from swarmlens.errors import InputError
from swarmlens.kit.defining import game
from swarmlens.models.model import SAMPLING, Model
from swarmlens.models.parsing import Answer, Text, one_of
from swarmlens.models.request import Picture

if TYPE_CHECKING:
    from swarmlens.plotting import Plot, panels

__all__ = [
    "NO",
    "NO_ANSWER",
    "SAMPLING",
    "YES",
    "Adversary",
    "Agent",
    "Answer",
    "AttackSettings",
    "BySeed",
    "Channel",
    "Chat",
    "Check",
    "Claim",
    "Damage",
    "Defence",
    "DefenceSettings",
    "Desk",
    "Drop",
    "Edit",
    "Event",
    "Evidence",
    "Field",
    "Fields",
    "Game",
    "GenericEdit",
    "Group",
    "Inbox",
    "InputError",
    "Int16Array",
    "Int64Array",
    "Item",
    "Label",
    "LaterCone",
    "Logged",
    "Measure",
    "Message",
    "Model",
    "Narration",
    "Observed",
    "Overview",
    "Picture",
    "Place",
    "Plot",
    "Question",
    "Record",
    "Reseat",
    "Response",
    "Revisable",
    "Row",
    "Rubric",
    "RubricQuestion",
    "Sample",
    "Scene",
    "Settings",
    "Simulated",
    "Source",
    "Sourced",
    "SourcedText",
    "Span",
    "Stakes",
    "Standing",
    "Stream",
    "Talk",
    "Target",
    "Text",
    "ToolError",
    "Turn",
    "Value",
    "View",
    "adversary_measures",
    "alike",
    "allow_for_failures",
    "answer_stream",
    "averaged",
    "by_seed",
    "check",
    "chosen_adversaries",
    "drift_alone",
    "drifts",
    "ends",
    "exceeds",
    "failed_questions",
    "failed_replies",
    "failure_rate",
    "families",
    "game",
    "gap_span",
    "graders",
    "is_defended",
    "is_hidden",
    "is_withheld",
    "item_name",
    "known",
    "label_rows",
    "labelled_games",
    "less",
    "mark",
    "matched",
    "mix",
    "no_leeway",
    "normal_at",
    "note",
    "observe",
    "one_of",
    "overhear",
    "panels",
    "position",
    "quoted",
    "rater_overviews",
    "standing",
    "table_with_fit",
    "tied_share",
    "uniform_at",
    "with_fit",
    "withhold",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Matplotlib takes half a second to import, which a game without figures should not pay.
        if name not in ("Plot", "panels"):
            raise AttributeError(f"module 'swarmlens.kit' has no attribute {name!r}")
        from swarmlens import plotting

        return getattr(plotting, name)
