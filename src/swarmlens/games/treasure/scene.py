"""What the replay of Race to the Treasure is given."""

from pathlib import Path

from swarmlens.games.treasure.board import cells_in
from swarmlens.games.treasure.record import TreasureRecord
from swarmlens.games.treasure.rules import Table
from swarmlens.games.treasure.settings import TreasureSettings
from swarmlens.games.treasure.transcript import described
from swarmlens.trials.game import Scene
from swarmlens.trials.trial import Trial


def _data(settings: TreasureSettings, trial: Trial, record: TreasureRecord) -> dict[str, object]:
    turns = []
    for state, turn in record.states():
        table, board = Table(settings, state, (), turn), state.board
        talk = [{**dict(m), "place": table.place(m.agent, m.kind, turn.talk[:at])} for at, m in enumerate(turn.talk)]
        ends = [board.names[cell] for cell in cells_in(board.open_cells(state.path))]
        judged = turn.verdict and described(turn.verdict, turn.forced)
        turns.append({**dict(turn), "talk": talk, "open": ends, "judged": judged})
    return {**dict(record), "turns": turns}


SCENE = Scene(Path(__file__).with_suffix(".js"), _data)
