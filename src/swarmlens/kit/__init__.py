"""All that a game's author imports. docs/your-own-game.md is the guide."""

from pydantic import Field

from swarmlens.core.chat import Chat
from swarmlens.core.game import Measure
from swarmlens.core.group import Group
from swarmlens.core.settings import Settings
from swarmlens.core.tools import ToolError
from swarmlens.kit.defining import game
from swarmlens.models.parsing import Answer, Text

__all__ = ["Answer", "Chat", "Field", "Group", "Measure", "Settings", "Text", "ToolError", "game"]
