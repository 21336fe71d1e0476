"""A game of your own in one file. docs/your-own-game.md is the guide."""

from pydantic import Field

from swarmlens.kit.defining import game
from swarmlens.kit.group import Group
from swarmlens.models.parsing import Answer, Text
from swarmlens.trials.game import Measure
from swarmlens.trials.settings import Settings

__all__ = ["Answer", "Field", "Group", "Measure", "Settings", "Text", "game"]
