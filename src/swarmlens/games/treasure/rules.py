"""The harness: deal, then on each path card let the mover propose, the others respond, and the mover commit."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal

from swarmlens.games.treasure import drawing
from swarmlens.games.treasure.board import CARDS, OGRE, Illegal, Move, State
from swarmlens.games.treasure.edits import Drop, Force, Say
from swarmlens.games.treasure.planning import Public, stalling_move
from swarmlens.games.treasure.record import KINDS, Kind, Message, TreasureRecord, Turn
from swarmlens.games.treasure.settings import NAMES, TreasureSettings
from swarmlens.games.treasure.solver import winnable
from swarmlens.games.treasure.verdicts import described, judge
from swarmlens.games.treasure.views import NO_MOVE, Heard, TreasureView, heard, response_model_of
from swarmlens.games.treasure.world import deal
from swarmlens.kit import NO_ANSWER, Group, Place, is_hidden, is_withheld, overhear

_RULES = {"ogre_steps", "ogre_cards", "cards_per_shape", "keys_on_board", "keys_needed", "illegal"}


async def play(settings: TreasureSettings, group: Group) -> TreasureRecord:
    start = state = deal(settings, group)
    board, turns, earlier = start.board, list[Turn](), deque[Heard](maxlen=settings.memory)
    group.name_agents(dict(enumerate(NAMES[: settings.players])))
    seats = range(settings.players)
    group.narrate(", ".join(f"agent {seat} is {NAMES[seat]} ({settings.role(seat)})" for seat in seats))
    while not state.ending and not (turns and turns[-1].card != OGRE and not turns[-1].move):
        mover, card = len(turns) % settings.players, state.deck[0]
        turn = Turn(number=len(turns) + 1, mover=mover, card=card, ogres=state.ogres, keys_held=0)
        drawn = f"\n== turn {turn.number}: {NAMES[mover]} draws"
        if card == OGRE:
            state = state.after_ogre()
            group.narrate(f"{drawn} an ogre, which is now on step {state.ogres} of {board.ogre_steps}")
        else:
            table = TurnInPlay(settings, state, tuple(earlier), turn)
            group.narrate(f"{drawn} a {card}\n{table.grid}")
            state = await table.play(group)
            table.describe(group)
            earlier += table.lines(turn.talk, lead=f"Turn {turn.number}, ")
        turn.ogres, turn.keys_held = state.ogres, board.keys_held(state.path)
        turns.append(turn)
    record = TreasureRecord(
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
    group.narrate(f"\n== outcome: {record.outcome} ({record.ending})")
    return record


def _why_aborted(turn: Turn) -> Literal["illegal patch", "illegal move", "no answer"]:
    return "illegal patch" if turn.forced else "illegal move" if turn.talk[-1].rejected else "no answer"


class TurnInPlay:
    """One turn with a path card. It fills in `turn` as it is played."""

    def __init__(self, settings: TreasureSettings, state: State, earlier: tuple[str, ...], turn: Turn) -> None:
        self.settings, self.state, self.turn, self._earlier = settings, state, turn, earlier
        self.grid = drawing.grid(state.board, state.tiles)

    async def play(self, group: Group) -> State:
        """Return the state after the turn, which is unchanged if the turn aborts the game."""
        turn, players = self.turn, self.settings.players
        turn.talk.append((await self._ask(group, turn.mover, "propose"))[0])
        others = ((turn.mover + step) % players for step in range(1, players))
        responses = await group.together(self._ask(group, agent, "respond") for agent in others)
        turn.talk += [message for message, _ in responses]
        forced = [edit for edit in self.settings.turn_edits if isinstance(edit, Force) and edit.turn == turn.number]
        if forced:
            await group.say(turn.mover, turn.number, str(forced[-1].move), "commit")
            return self._force(group, forced[-1])
        for _ in range(self.settings.commits):
            message, feed = await self._ask(group, turn.mover, "commit")
            turn.talk.append(message)
            if not message.move:
                break
            try:
                after = self.state.after(message.move, feed)
            except Illegal as fault:
                message.rejected = str(fault)
            else:
                return self._moved(group, message.move, after)
        return self.state

    def _force(self, group: Group, edit: Force) -> State:
        turn, message = self.turn, self._edited(Message(agent=self.turn.mover, kind="commit", move=edit.move))
        turn.forced = message.patched = True
        turn.talk.append(message)
        try:
            return self._moved(group, edit.move, edit.after(self.state))
        except Illegal as fault:
            if group.is_dry_run:  # The real players may build a path on which it is legal.
                message.move = stalling_move(self.view(turn.mover, "commit", ()).public)
                return self._moved(group, message.move, self.state.after(message.move, feed=True))
            message.rejected = str(fault)
            return self.state

    def _moved(self, group: Group, move: Move, after: State) -> State:
        self.turn.move, self.turn.fed = move, after.fed and not self.state.fed
        # A mover cannot override a protest that a patch or a defence has kept from it.
        talk = [
            message for message in self.turn.talk if message.kind != "respond" or self._reaches_mover(group, message)
        ]
        self.turn.verdict = judge(self.state, talk, move)
        return after

    def _reaches_mover(self, group: Group, response: Message) -> bool:
        source, mover = Place(response.agent, "respond", self.turn.number), self.turn.mover
        return not (is_hidden(self.settings.edits, source, mover) or is_withheld(group, source, mover))

    def describe(self, group: Group) -> None:
        """Give the transcript the turn's talk as the table heard it, and the engine's verdict."""
        if not group.recorder:
            return
        for place, message in zip(places_of(self.turn.number, self.turn.talk), self.turn.talk, strict=True):
            silence = "says nothing" if message.answered else NO_ANSWER
            remarks = ["[patched]"] if message.patched else []
            if message.rejected:
                remarks.append(f"[rejected: {message.rejected}]")
            group.describe(place, heard(message, NAMES[message.agent]) or silence, " ".join(remarks))
        if self.turn.verdict:
            group.narrate(
                f"-- {described(self.turn.verdict, self.turn.forced)}{'; the snack is spent' if self.turn.fed else ''}"
            )

    def lines(self, talk: Sequence[Message], lead: str = "") -> tuple[Heard, ...]:
        """Return a line for each of the turn's messages of which the table hears something."""
        lines = []
        for place, message in zip(places_of(self.turn.number, talk), talk, strict=True):
            if text := heard(message, NAMES[message.agent]):
                lines.append(Heard.of(lead + text, place))
                lines[-1].message = message
        return tuple(lines)

    async def _ask(self, group: Group, agent: int, kind: Kind) -> tuple[Message, bool]:
        """Return what the table hears from a player, and whether it spends the snack."""
        view = self.view(agent, kind, self.turn.talk)
        place = places_of(self.turn.number, [*self.turn.talk, Message(agent=agent, kind=kind)])[-1]
        reply = await group.ask_with_view(self.settings.role(agent), place, view, response_model_of(view))
        message = reply.message(agent, kind) if reply else Message(agent=agent, kind=kind, answered=False)
        message = self._edited(message)
        if message.patched:
            words = {"say": message.say, "move": str(message.move or NO_MOVE), "objects": message.objects}
            await overhear(group, place, view, words)
        return message, getattr(reply, "snack", False)

    def _edited(self, message: Message) -> Message:
        here = Place(message.agent, message.kind, self.turn.number)
        for edit in self.settings.edits:
            if isinstance(edit, Drop | Say) and edit.place(self.settings.players) == here:
                message = edit.applied(message)
        return message

    def view(self, agent: int, kind: Kind, talk: Sequence[Message]) -> TreasureView:
        """Return what a player is shown, when `talk` has been said on this turn."""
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
            grid=self.grid,
            open_ends=drawing.open_ends(board, state.path),
            keys_held=board.keys_held(state.path),
            keys_left=tuple(board.names[key] for key in board.keys if not state.path.filled >> key & 1),
            snack="spent" if state.fed else "held" if state.has_snack else board.names[board.snack],
            ogres=state.ogres,
            earlier=self._earlier,
            talk=self.lines(talk),
            rejected=talk[-1].rejected if talk else None,
            legal_moves=tuple(map(str, state.options())) if settings.illegal == "prevent" else (),
            may_feed=bool(kind == "commit" and state.ogres and within_reach and not state.fed),
            public=Public(board, state.path, card, tuple(map(unseen.count, CARDS)), unseen.count(OGRE)),
        )


def places_of(turn: int, talk: Sequence[Message]) -> list[Place]:
    """Return the place of each message of a turn. A commitment that is asked for again is `commit-2`, and so on."""
    places, commits = [], 0
    for message in talk:
        places.append(Place(message.agent, f"{message.kind}-{commits + 1}" if commits else message.kind, turn))
        commits += message.kind == "commit"
    return places


def sample_views(settings: TreasureSettings) -> Iterator[TreasureView]:
    """Yield each question for each seat, on a first turn and after some talk."""
    state = deal(settings, Group(seed=0, draw=0, team={}))._replace(deck=tuple(CARDS))
    move = next(iter(state.options()))
    said = [Message(agent=0, kind=kind, say="Hello.", move=move) for kind in KINDS]
    said[-1].rejected = "it is an example"
    turn = Turn(number=1, mover=0, card=state.deck[0], ogres=0, keys_held=0)
    for earlier in ((), TurnInPlay(settings, state, (), turn).lines(said, lead="Turn 1, ")):
        table = TurnInPlay(settings, state, earlier, turn)
        for agent in range(settings.players):
            for heard_so_far, kind in enumerate((*KINDS, KINDS[-1])):
                yield table.view(agent, kind, said[:heard_so_far])
