"""All that a game's author imports. docs/your-own-game.md is the guide."""

from pydantic import Field

from swarmlens.kit.defining import game
from swarmlens.models.parsing import Answer, Text
from swarmlens.trials.chat import Chat
from swarmlens.trials.game import Measure
from swarmlens.trials.settings import Settings
from swarmlens.trials.tools import ToolError
from swarmlens.trials.trial import Trial as Group

__all__ = ["Answer", "Chat", "Field", "Group", "Measure", "Settings", "Text", "ToolError", "game"]
