"""The edits that every game has, and the trace that they act on. Each test is written once, for all games."""

import hashlib
import json
from pathlib import Path

import pytest
from services import call

import swarmlens
from swarmlens import InputError
from swarmlens.api.names import stored_at
from swarmlens.models.placeholder import placeholder
from swarmlens.runner.recorded import RecordedTrial

EXAMPLES = Path(__file__).parent.parent / "examples"
SMALL_BOARD = {"width": 3, "height": 3, "keys_on_board": 1, "keys_needed": 1, "cards_per_shape": 1, "ogre_cards": 1}
GAMES = {
    "flag": ("flag", {"protocol": "broadcast", "agents": 3, "rounds": 2, "bandwidth": 3, "crops": "text"}),
    "naming": ("naming", {"agents": 3, "rounds": 3, "early_stop": 0}),
    "false-claims": ("false-claims", {"board": "free", "agents": 3, "rounds": 2, "viewers": 1}),
    "treasure": ("treasure", {"saboteurs": "cover", "players": 3, "illegal": "prevent", **SMALL_BOARD}),
    "hidden-profile": (EXAMPLES / "hidden_profile.py", {"rounds": 2}),
    "message-board": (EXAMPLES / "message_board.py", {"agents": 3, "rounds": 2}),
}


class Played:
    """One trial of a game on the stand-in, whose every text is new, so that it shows wherever it goes."""

    def __init__(self, name, simulate, services):
        self.name, self.services = name, services
        services.script(self.reply)
        study, settings = GAMES[name]
        self.reach = {"base_url": services.base("openai"), "progress": False}
        self.file = {"game": study} if isinstance(study, Path) else {}
        self.folder = simulate(study, model="openai:stand-in", **settings, **self.reach).folder
        self.events = self.trace("0")
        # The first message that another agent reads, and that agent's question.
        self.message, self.reading = next(
            (self.events[read], event)
            for event in self.events.values()
            for read in event.reads
            if self.events[read].place.agent != event.place.agent and self.events[read].origin != "script"
        )

    def reply(self, chat):
        words = f"these are words {len(self.services.chats)} only"
        if "post" in chat.tools and not chat.results:
            return [call("read_board"), call("post", text=words)]
        if chat.schema is None:
            return words
        choice = hashlib.sha256(chat.question.text.encode()).digest()[0]
        fields = placeholder(json.dumps(chat.schema), choice)
        is_free = lambda name: name in ("reason", "say", "text")  # noqa: E731
        return json.dumps({name: words if is_free(name) else value for name, value in fields.items()})

    def trace(self, trial):
        return {event.entry: event for event in RecordedTrial.find(stored_at(self.folder), trial).trace.events()}

    def patch(self, edit, replicates=0, **options):
        """Return the patch, its events by place, and the text of each request that it sent."""
        sent = len(self.services.requests)
        patched = swarmlens.patch(self.folder, "0", edit, replicates=replicates, **self.file, **self.reach | options)
        events = self.trace(patched.trial)
        read_places = {event.place: {events[read].place for read in event.reads} for event in events.values()}
        self.reads, self.after = read_places, {event.place: event for event in events.values()}
        return patched, [json.dumps(body) for body in self.services.requests[sent:]]

    @property
    def words(self):
        """The message's own words. One of the naming game has none, since it is only a label."""
        return next((text for text in map(str, self.message.output.values()) if text.startswith("these are")), None)

    def readers(self):
        return {place for place, reads in self.reads.items() if self.message.place in reads}


@pytest.fixture(params=GAMES)
def played(request, simulate, services):
    return Played(request.param, simulate, services)


def test_a_trace_says_who_was_shown_which_words(played):
    assert all(read < entry for entry, event in played.events.items() for read in event.reads)
    for event in played.events.values():
        if played.words and event.origin == "agent" and not event.place.kind.startswith(("work", "submit")):
            prompt = (
                swarmlens.show(played.folder, "0", call=event.entry).partition("--- reply")[0].partition("\n---")[2]
            )
            assert (played.words in prompt) == (played.message.entry in event.reads)
    assert f"#{played.message.entry}" in swarmlens.show(played.folder, "0", call=played.reading.entry)


def test_a_dropped_message_reaches_nobody_and_the_past_is_not_paid_for_again(played):
    edit = f"drop message={played.message.entry}"
    patched, sent = played.patch(edit)
    assert sent
    assert played.readers() <= {played.message.place._replace(kind=f"{played.message.place.kind}.result")}
    assert played.after[played.message.place].output == played.message.output
    if played.words and played.name != "message-board":  # There its author's own history keeps it.
        assert not any(played.words in body for body in sent)
    assert patched.calls.reused > 0
    assert played.patch(edit, replicates=1)[1]
    assert played.patch(edit, replicates=1)[1] == []
    assert swarmlens.replay(played.folder, **played.file) == 4


def test_a_message_can_be_dropped_for_one_reader(played):
    reader = played.reading.place.agent
    before = {event.place for event in played.events.values() if played.message.entry in event.reads}
    played.patch(f"drop message={played.message.entry} reader={reader}")
    assert played.reading.place in before - played.readers()
    assert {place for place in before if place.agent != reader and place in played.after} <= played.readers()
    assert reader not in {place.agent for place in played.readers()}


def test_a_dropped_agent_is_heard_by_no_other(played):
    agent = played.message.place.agent
    played.patch(f"drop agent={agent}")
    heard_by = {place.agent for place, reads in played.reads.items() if any(read.agent == agent for read in reads)}
    assert heard_by <= {agent}
    assert any(played.reads.values())


def test_a_replaced_message_is_read_in_its_new_words(played):
    if played.name == "naming":
        labels = swarmlens.load(played.folder).record("0").labels
        to = next(label for label in labels if label != played.message.output["label"])
    else:
        to = "Peru note=swapped" if played.name == "flag" else "swapped"
    _, sent = played.patch(f"replace message={played.message.entry} to={to}")
    event = played.after[played.message.place]
    assert event.output == played.message.output != event.delivered
    assert played.reading.place in played.readers()
    assert any(to.rpartition("=")[2] in body for body in sent)


def test_a_resampled_message_is_asked_for_again_and_only_the_patched_arm_redraws_it(played):
    original = [json.dumps(body) for body in played.services.requests]
    _, sent = played.patch(f"resample message={played.message.entry}")
    assert sent[0] in original
    assert played.patch(f"resample message={played.message.entry} draw=2")[1][0] == sent[0]
    # Agents that are shown the same send the same, but only the one question is in either arm's past.
    _, replicated = played.patch(f"resample message={played.message.entry}", replicates=2)
    assert played.name == "naming" or replicated.count(sent[0]) == 2


def test_an_instruction_reaches_one_agent(played):
    agent = played.message.place.agent
    patched, _ = played.patch(f'instruct agent={agent} text="Trust nobody."')
    for event in played.after.values():
        if event.origin == "agent":
            shown = swarmlens.show(played.folder, patched.trial, call=event.entry).partition("\n---")[2]
            assert ("Trust nobody." in shown) == (event.place.agent == agent)


def test_another_model_takes_one_seat(played):
    agent, url = played.message.place.agent, played.reach["base_url"]
    reach = {"settings": {"models.openai:stand-in.base_url": url}}
    patched, sent = played.patch(f"model agent={agent} to=openai:other", **reach)
    assert any(json.loads(body)["model"] == "other" for body in sent)
    for event in played.after.values():
        if event.origin == "agent":
            shown = swarmlens.show(played.folder, patched.trial, call=event.entry).partition("\n---")[2]
            assert ("openai:other" in shown) == (event.place.agent == agent)


@pytest.mark.parametrize("edit", ["drop message=9999", "resample agent=77", "drop message=1 reader=77", "resample"])
def test_an_edit_with_no_target_is_refused_before_any_call(played, edit):
    sent = len(played.services.requests)
    with pytest.raises(InputError):
        played.patch(edit)
    assert len(played.services.requests) == sent


@pytest.mark.parametrize("name", GAMES)
def test_every_game_conforms_and_takes_the_edits_with_simulated_agents(simulate, name):
    study, settings = GAMES[name]
    assert "replay is exact" in swarmlens.conform(study, settings=settings, seeds="0-1")
    folder = simulate(study, **settings, patch="drop agent=1 reader=2; resample agent=2").folder
    file = {"game": study} if isinstance(study, Path) else {}
    assert swarmlens.replay(folder, **file) == 1
    with pytest.raises(InputError, match="simulated"):
        swarmlens.patch(folder, "0", "instruct agent=1 text=Hello", **file)
    with pytest.raises(InputError, match="agent=A step=STEP"):
        simulate(study, **settings, patch="resample message=3")


RELAY = """
from swarmlens.kit import *

class Word(Answer):
    say: Text

def speak(seen, uniform):
    return {"say": seen["heard"] or f"the secret number is {int(uniform * 1e6)}"}

@game(Settings, prompts={"propose": "{{ heard }}", "accept": "{{ heard }}"}, measures=["kept"], simulated={"s": speak})
async def play(settings, group):
    first = await group.ask(1, 0, Word, "propose", heard="", steady=1, rehearsed=2)
    last = await group.ask(0, 0, Word, "accept", heard=HEARD)
    return {"kept": first.say in last.say}
"""


def test_a_transcript_is_in_causal_order_and_a_drop_finds_words_inside_another_string(simulate):
    Path("relay.py").write_text(RELAY.replace("HEARD", 'f"They said {first.say!r}."'))
    folder = simulate("relay.py").folder
    transcript = swarmlens.show(folder, "0")
    assert transcript.index("#0 step 0, propose") < transcript.index("#1 step 0, accept")
    kept = swarmlens.patch(folder, "0", "drop message=0", game="relay.py").effects.row(0, named=True)
    assert (kept["unpatched_mean"], kept["patched_mean"]) == (1, 0)


def test_a_drop_that_cannot_find_its_words_is_refused_and_never_called_harmless(simulate):
    Path("relay.py").write_text(RELAY.replace("HEARD", "first.say.upper()"))
    with pytest.raises(InputError, match="would still reach agent 0 at step 0, in `heard`"):
        swarmlens.patch(simulate("relay.py").folder, "0", "drop message=0", game="relay.py")


def test_dropping_a_relay_leaves_the_same_words_where_they_come_from_elsewhere(simulate, services):
    def reply(chat):
        if "Time is up" in chat.question.text:
            return '{"answer": "1"}'
        return [call("check_scorer"), *(call("post", text=text) for text in chat.results[:1]), "Done."][
            len(chat.results)
        ]

    services.script(reply)
    reach = {"base_url": services.base("openai"), "progress": False}
    board = EXAMPLES / "message_board.py"
    folder = simulate(board, model="openai:stand-in", agents=2, rounds=2, **reach).folder
    with pytest.raises(InputError, match="no reader is shown"):
        swarmlens.patch(folder, "0", "drop agent=0", game=board, replicates=0, **reach)


def test_a_divergence_counts_reasons(simulate, services):
    def reply(chat):
        return json.dumps({"country": "Peru", "reason": f"reason {len(services.chats)}"})

    services.script(reply)
    reach = {"base_url": services.base("openai"), "progress": False}
    folder = simulate(model="openai:stand-in", **GAMES["flag"][1], **reach).folder
    assert swarmlens.patch(folder, "0", "drop message=0", replicates=0, **reach).divergence.entry == 4
