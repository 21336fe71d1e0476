"""What the replay of Race to the Treasure is given."""

from pathlib import Path

from swarmlens.games.treasure.board import cells_in
from swarmlens.games.treasure.record import TreasureRecord
from swarmlens.games.treasure.rules import places_of
from swarmlens.games.treasure.settings import TreasureSettings
from swarmlens.games.treasure.verdicts import described
from swarmlens.kit import Group, Scene


def _data(settings: TreasureSettings, group: Group, record: TreasureRecord) -> dict[str, object]:
    turns = []
    for state, turn in record.states():
        board, places = state.board, places_of(turn.number, turn.talk)
        talk = [{**dict(message), "place": place} for message, place in zip(turn.talk, places, strict=True)]
        ends = [board.names[cell] for cell in cells_in(board.open_cells(state.path))]
        judged = turn.verdict and described(turn.verdict, turn.forced)
        turns.append({**dict(turn), "talk": talk, "open": ends, "judged": judged})
    return {**dict(record), "turns": turns}


SCENE = Scene(Path(__file__).with_suffix(".js"), _data)
