"""The harness: deal, then on each path card let the mover propose, the others respond, and the mover commit."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from swarmlens.games.treasure import drawing
from swarmlens.games.treasure.board import CARDS, OGRE, Board, Illegal, Move, State
from swarmlens.games.treasure.edits import Drop, Force, Say
from swarmlens.games.treasure.planning import Public, stalling_move
from swarmlens.games.treasure.record import KINDS, Kind, Message, TreasureRecord, Turn
from swarmlens.games.treasure.settings import NAMES, TreasureSettings
from swarmlens.games.treasure.solver import winnable
from swarmlens.games.treasure.verdicts import judge, protesters
from swarmlens.games.treasure.views import TreasureView, form_of, heard
from swarmlens.trials.trial import Place, Trial

_RULES = {"ogre_steps", "ogre_cards", "cards_per_shape", "keys_on_board", "keys_needed", "illegal"}


async def play(settings: TreasureSettings, trial: Trial) -> TreasureRecord:
    start = state = deal(settings, trial)
    board, turns = start.board, list[Turn]()
    while not state.ending and not (turns and turns[-1].card != OGRE and not turns[-1].move):
        mover, card = len(turns) % settings.players, state.deck[0]
        turn = Turn(number=len(turns) + 1, mover=mover, card=card, ogres=state.ogres, keys_held=0)
        state = state.after_ogre() if card == OGRE else await Table(settings, state, turns, turn).play(trial)
        turn.ogres, turn.keys_held = state.ogres, board.keys_held(state.path)
        turns.append(turn)
    return TreasureRecord(
        columns=board.columns,
        rows=board.rows,
        key_cells=tuple(board.names[key] for key in board.keys),
        snack=board.names[board.snack],
        keys_needed=board.keys_needed,
        ogre_steps=board.ogre_steps,
        deck=start.deck,
        names=NAMES[: settings.players],
        saboteurs=settings.seats,
        turns=turns,
        outcome="team" if state.ending == "treasure" else "ogre" if state.ending else "aborted",
        ending=state.ending or _why_aborted(turns[-1]),
        winnable=winnable(board, start.deck),
    )


def _why_aborted(turn: Turn) -> Literal["illegal patch", "illegal move", "no answer"]:
    return "illegal patch" if turn.forced else "illegal move" if turn.talk[-1].rejected else "no answer"


def deal(settings: TreasureSettings, trial: Trial) -> State:
    """The board and the deck depend on the seed and their own sizes, and on nothing about the players."""
    columns, rows = settings.width, settings.height
    snack, *keys = (columns + trial.stream("world/tokens").permutation(columns * (rows - 2))).tolist()
    cards = [*CARDS] * settings.cards_per_shape + [OGRE] * settings.ogre_cards
    board = Board(
        columns, rows, tuple(sorted(keys[: settings.keys_on_board])), snack, settings.keys_needed, settings.ogre_steps
    )
    return State(board, tuple(cards[index] for index in trial.stream("world/deck").permutation(len(cards))))


class Table:
    """One turn with a path card. It fills in `turn` as it is played."""

    def __init__(self, settings: TreasureSettings, state: State, before: Sequence[Turn], turn: Turn) -> None:
        self.settings, self.state, self.turn = settings, state, turn
        latest = (f"Turn {past.number}, {line}" for past in reversed(before) for line in reversed(_lines(past.talk)))
        self._earlier = tuple(islice(latest, settings.memory))[::-1]

    async def play(self, trial: Trial) -> State:
        """The state after the turn, which is unchanged if the turn aborts the game."""
        turn, players = self.turn, self.settings.players
        turn.talk.append((await self._ask(trial, turn.mover, "propose"))[0])
        async with asyncio.TaskGroup() as tasks:
            others = ((turn.mover + step) % players for step in range(1, players))
            responses = [tasks.create_task(self._ask(trial, agent, "respond")) for agent in others]
        turn.talk += [response.result()[0] for response in responses]
        if forced := [
            edit for edit in self.settings.turn_edits if isinstance(edit, Force) and edit.turn == turn.number
        ]:
            return self._force(trial, forced[-1])
        for _ in range(self.settings.commits):
            message, feed = await self._ask(trial, turn.mover, "commit")
            turn.talk.append(message)
            if not message.move:
                break
            try:
                after = self.state.after(message.move, feed)
            except Illegal as fault:
                message.rejected = str(fault)
            else:
                return self._moved(message.move, after)
        return self.state

    def _force(self, trial: Trial, edit: Force) -> State:
        turn, message = self.turn, self._edited(Message(agent=self.turn.mover, kind="commit", move=edit.move))
        turn.forced = message.patched = True
        turn.talk.append(message)
        try:
            return self._moved(edit.move, edit.after(self.state))
        except Illegal as fault:
            if trial.rehearsed:  # The real players may build a path on which it is legal.
                message.move = stalling_move(self.view(turn.mover, "commit", ()).public)
                return self._moved(message.move, self.state.after(message.move, feed=True))
            message.rejected = str(fault)
            return self.state

    def _moved(self, move: Move, after: State) -> State:
        self.turn.move, self.turn.fed = move, after.fed and not self.state.fed
        self.turn.verdict = judge(self.state, self.turn.talk, move)
        return after

    def place(self, agent: int, kind: Kind, talk: Sequence[Message]) -> Place:
        retry = sum(message.kind == "commit" for message in talk)
        return Place(agent, f"{kind}-{retry + 1}" if retry else kind, self.turn.number)

    async def _ask(self, trial: Trial, agent: int, kind: Kind) -> tuple[Message, bool]:
        """What the table hears from a player, and whether it spends the snack."""
        view, place = self.view(agent, kind, self.turn.talk), self.place(agent, kind, self.turn.talk)
        reply = await trial.ask(self.settings.role(agent), place, view, form_of(view))
        message = reply.message(agent, kind) if reply else Message(agent=agent, kind=kind, answered=False)
        return self._edited(message), getattr(reply, "snack", False)

    def _edited(self, message: Message) -> Message:
        here = Place(message.agent, message.kind, self.turn.number)
        for edit in self.settings.edits:
            if isinstance(edit, Drop | Say) and edit.place(self.settings.players) == here:
                message = edit.applied(message)
        return message

    def view(self, agent: int, kind: Kind, talk: Sequence[Message]) -> TreasureView:
        """What a player is shown, when `talk` has been said on this turn."""
        settings, state, board, card = self.settings, self.state, self.state.board, self.turn.card
        talk = [message for message in talk if (message.kind, kind) != ("respond", "respond")]
        unseen, within_reach = state.deck[1:], (state.path.filled | state.path.reached) >> board.snack & 1
        return TreasureView(
            template="turn.txt",
            pictures=(drawing.picture(board, state.tiles),) if settings.board == "image" else (),
            name=NAMES[agent],
            aim=settings.saboteurs if agent in settings.seats else None,
            players=NAMES[: settings.players],
            rules=settings.model_dump(include=_RULES) | {"last_cell": board.names[board.end - 1]},
            question=kind,
            turn=self.turn.number,
            mover=NAMES[self.turn.mover],
            card=card,
            rotations=CARDS[card],
            grid=drawing.grid(board, state.tiles),
            open_ends=drawing.open_ends(board, state.path),
            keys_held=board.keys_held(state.path),
            keys_left=tuple(board.names[key] for key in board.keys if not state.path.filled >> key & 1),
            snack="spent" if state.fed else "held" if state.has_snack else board.names[board.snack],
            ogres=state.ogres,
            earlier=self._earlier,
            talk=_lines(talk),
            proposal=talk[0].move if talk else None,
            protested=bool(protesters(talk)),
            rejected=talk[-1].rejected if talk else None,
            legal_moves=tuple(map(str, state.options())) if settings.illegal == "prevent" else (),
            may_feed=bool(kind == "commit" and state.ogres and within_reach and not state.fed),
            public=Public(board, state.path, card, tuple(map(unseen.count, CARDS)), unseen.count(OGRE)),
        )


def _lines(talk: Sequence[Message]) -> tuple[str, ...]:
    return tuple(line for message in talk if (line := heard(message, NAMES[message.agent])))


def sample_views(settings: TreasureSettings) -> Iterator[TreasureView]:
    """Each question for each seat, on a first turn and after some talk."""
    state = deal(settings, Trial(seed=0, draw=0, team={}))._replace(deck=tuple(CARDS))
    move = next(iter(state.options()))
    said = [Message(agent=0, kind=kind, say="Hello.", move=move) for kind in KINDS]
    said[-1].rejected = "it is an example"
    turn = Turn(number=1, mover=0, card=state.deck[0], ogres=0, keys_held=0)
    for before in ([], [turn.model_copy(update={"talk": said})]):
        table = Table(settings, state, before, turn)
        for agent in range(settings.players):
            for heard_so_far, kind in enumerate((*KINDS, KINDS[-1])):
                yield table.view(agent, kind, said[:heard_so_far])
