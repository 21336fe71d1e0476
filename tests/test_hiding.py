"""A message that a game builds into a new string is either wholly hidden, or the trial is refused."""

import json
from itertools import count
from pathlib import Path
from unittest.mock import AsyncMock

import pytest

import swarmlens
from swarmlens import InputError

GAME = """
import dataclasses, functools, json, math, re, statistics
from collections import Counter
from typing import Literal
from swarmlens.kit import *

class Turn(Answer):
    say: Text
    vote: Literal["Ash", "Birch"]
    bid: int
    odds: float
    EXTRA

Row = dataclasses.make_dataclass("Row", ["bid"])
start = functools.cache(lambda text: text[:12])

def speak(seen, uniform):
    first = seen["agent"] == 0
    fields = {"vote": "Ash" if first else "Birch", "bid": 17 if first else 4, "odds": 0.25, "sure": first}
    fields |= {"ranks": {"Peru" if first else "Chad": True}, "tags": {"Peru" if first else "Chad"}}
    return {"say": SAY if first else "ANSWER: the other one sounds best", **fields}

@game(Settings, prompts={"turn": "{{ heard }} End with ANSWER: and a name."}, measures=["m"], simulated={"a": speak})
async def play(settings, group):
    turns = await group.together(group.ask(agent, 0, Turn, heard=SHOWN) for agent in range(2))
    a, b = turns
    await group.together(group.ask(agent, 1, Turn, heard=HEARD, also=turns) for agent in range(2))
    return {"m": 0}
"""
TALK = """
from swarmlens.kit import *

class Talk(Settings):
    agents: int = 2
    rounds: int = 2
"""
PROSE = (
    TALK
    + """
@game(Talk, prompts={"turn": "{{ heard }} {{ also }} Name a country."}, measures=["m"])
async def play(talk, group):
    said = await group.ask(0, 0, str, heard="", also=[])
    await group.ask(1, 1, str, heard=f"Agent 0 said {said}", also=[said])
    return {"m": 0}
"""
)
ROUNDS = (
    TALK
    + """
class Turn(Answer):
    say: Text

@game(Talk, prompts={"turn": "{{ heard }} Say something."}, measures=["m"])
async def play(talk, group):
    heard = ""
    for step in range(4):
        turns = await group.together(group.ask(agent, step, FORM, heard=heard) for agent in range(2))
        heard += "".join(f"{agent}: {getattr(turn, 'say', turn)}\\n" for agent, turn in enumerate(turns))
    return {"m": 0}
"""
)
REPEATS = (
    TALK
    + """
@game(Talk, prompts={"turn": "You are {{ agent }} at {{ step }}. {{ heard }}"}, measures=["m"])
async def play(talk, group):
    said = await group.ask(0, 0, str, heard="")
    replies = await group.together(group.ask(agent, 1, str, heard=f"0 said {said}") for agent in range(2))
    await group.ask(1, 2, str, heard=replies)
    return {"m": 0}
"""
)
LONG = "I saw the red flag on Tuesday. ANSWER: Peru"


def write(heard, say=LONG, shown="", extra=""):
    code = GAME.replace("HEARD", heard).replace("SHOWN", repr(shown)).replace("EXTRA", extra)
    Path("talk.py").write_text(code.replace("SAY", repr(say)))


def heard_after(folder, edit="drop agent=0"):
    patched = swarmlens.patch(folder, "0", edit, game="talk.py", replicates=0, progress=False)
    return swarmlens.load(folder).record(patched.trial).turns[-1].seen["heard"]


LEAKS = [
    ('f"Agent 0 said {a.say}"', {"say": "Peru"}),
    ('"".join([a.say, b.say])', {"say": "yes"}),
    ('f"{a.say}"', {"say": "\N{THUMBS UP SIGN}"}),
    ("json.dumps([a.say])", {"say": "北边的桥已经关闭了"}),
    ('f"{a.say}"', {"shown": LONG}),
    ("a.say[:12]", {}),
    ("a.say[0]", {}),
    ("a.say.upper()", {}),
    ('" ".join([a.say, b.say])[-45:]', {}),
    ('re.search("ANSWER: (.*)", a.say)[1]', {}),
    ('re.search("[A-Z][a-z]+$", a.say)[0]', {}),
    ('re.findall("[a-z]+", a.say)', {}),
    ("{a.say: 1}", {}),
    ('re.search("ANSWER: ([A-Z])[a-z]", a.say)[1] and [a.bid]', {}),
    ('re.search("ANSWER: ([A-Z][a-z]+)", a.say)[1]', {}),
    ('f"{a.say} I vote {a.vote}"', {}),
    ('", ".join(turn.vote for turn in turns)', {}),
    ('f"{a.say} I bid {a.bid}"', {}),
    ('f"{a.odds:.0%}"', {}),
    ("[turn.odds for turn in turns]", {}),
    ('json.dumps({"bid": a.bid})', {}),
    ('"Agent 0 bids %d" % a.bid', {}),
    ('"The odds are %.1f" % a.odds', {}),
    ('a.model_dump_json(include={"odds"})', {}),
    ('a.model_copy(update={"say": ""})', {}),
    ("a.model_copy(deep=True)", {}),
    ("[Row(turn.bid) for turn in turns]", {}),
    ("a.ranks", {"extra": "ranks: dict[str, bool]"}),
    ('" ".join(a.tags)', {"extra": "tags: set[str]"}),
    ("start(a.say)", {}),
    ("f\"{a.say} {'Sure' if a.sure else 'Unsure'}\"", {"extra": "sure: bool"}),
]


@pytest.mark.parametrize(("heard", "options"), LEAKS)
def test_a_drop_that_would_leave_any_of_a_message_is_refused(simulate, heard, options):
    write(heard, **options)
    with pytest.raises(InputError, match=r"drop agent=0: .* agent 1 at step 1.*`heard`.*as it is"):
        heard_after(simulate("talk.py").folder)


@pytest.mark.parametrize(
    ("heard", "left"),
    [
        ('f"Agent 0 said {a.say}"', "Agent 0 said "),
        ('[{"bid": turn.bid, "vote": turn.vote} for turn in turns]', [{"bid": 4, "vote": "Birch"}]),
        ('[[a.vote, f"- {a.say[:9]}"]]', []),
        ('f"I saw the winner, {str(a.vote)}, bid {int(a.bid)}"', "I saw the winner, Ash, bid 17"),
        ("Counter(turn.vote for turn in turns)", {"Ash": 1, "Birch": 1}),
        ('f"The bids come to {a.bid + b.bid}"', "The bids come to 21"),
        ("f\"Peru is named: {'peru' in a.say.strip().lower()}\"", "Peru is named: True"),
        ('len(a.say.split("ANSWER:")[1])', 5),
        ('re.search("ANSWER: [A-Z]", a.say)[0] and "Which flag was red?"', "Which flag was red?"),
        ('{"ash": "one", "birch": "two"}[a.vote.casefold()]', "one"),
        ('f"Tied, so {str(min(turn.vote for turn in turns))} wins"', "Tied, so Ash wins"),
        ("statistics.mean(turn.odds for turn in turns)", 0.25),
        ("[0.5 + a.bid, a.bid + 0.5, math.ceil(a.odds), round(a.odds, 1), -a.bid]", [17.5, 17.5, 1, 0.2, -17]),
        ('"abcdefghijklmnopqrstuvwxyz"[b.bid]', "e"),
        ("b.say[:11]", "ANSWER: the"),
        ("turns[agent].say[:11]", "ANSWER: the"),
    ],
)
def test_acts_and_other_messages_stand(simulate, heard, left):
    write(heard)
    assert heard_after(simulate("talk.py").folder) == left


def test_a_tally_is_no_leak_when_a_message_has_the_same_number(simulate):
    write("f\"{sum(bool(re.search('Peru', turn.say)) for turn in turns)} for\"", say="My number 1 choice is Peru")
    assert heard_after(simulate("talk.py").folder) == "1 for"


def test_each_agent_keeps_its_own_words_when_several_are_dropped(simulate):
    write("turns[agent].say[:11]")
    folder = simulate("talk.py").folder
    assert heard_after(folder, "drop agent=0; drop agent=1") == "ANSWER: the"
    with pytest.raises(InputError, match="agent 1 at step 1"):
        heard_after(folder, "drop agent=0; drop message=1")


def test_a_variable_that_the_patch_replaces_leaks_nothing(simulate):
    write("a.say[:12]")
    assert heard_after(simulate("talk.py").folder, "drop agent=0; view agent=1 step=1 field=heard to=Peru") == "Peru"


@pytest.mark.parametrize("heard", ['f"- {a.say}"', "a.say[:3]", 'f"{a.vote}"', "[[a.say, b.say[:9]]]"])
def test_a_defence_that_would_miss_some_messages_is_refused(simulate, heard):
    write(heard)
    with pytest.raises(InputError, match="the defence saw no message in `heard`"):
        simulate("talk.py", defence="monitor")


@pytest.mark.parametrize("heard", ["turns[agent].say[:11]", "[[turn.say, turn.bid] for turn in turns]"])
def test_a_defence_allows_an_agents_own_words_and_whatever_goes_with_a_message(simulate, heard):
    write(heard)
    assert simulate("talk.py", defence="monitor").trials["messages_reviewed"].to_list() == [2]


def test_a_defence_that_only_instructs_needs_no_sources(ask, server):
    Path("talk.py").write_text(PROSE)
    server.reply = lambda body: "I am sure that it is Peru"
    assert ask("talk.py", defence="skeptic", skeptic_share=1).trials["agents_instructed"].to_list() == [2]


@pytest.mark.parametrize(("step", "heard"), [(0, "0 said "), (1, "0 said I still think it is Peru.")])
def test_words_that_are_repeated_beside_a_question_do_not_change_its_replay(ask, server, step, heard):
    Path("talk.py").write_text(REPEATS)
    server.reply = lambda body: "I still think it is Peru." if "You are 0" in json.dumps(body) else "Fine."
    results = ask("talk.py", patch=f"drop agent=0 step={step}")
    assert results.record(results.trials["trial"][0]).turns[2].seen["heard"] == heard
    assert swarmlens.replay(results.folder, game="talk.py") == 1


def test_words_that_a_tool_passes_on_are_checked(simulate):
    code = (Path(__file__).parent.parent / "examples" / "message_board.py").read_text()
    code = code.replace('return "Posted."', 'return f"Posted {text[:9]}"')
    Path("talk.py").write_text(code)
    assert simulate("talk.py", patch="drop agent=0 kind=work.2.post").trials["acted_on_it"].to_list() == [0]
    Path("talk.py").write_text(code.replace("return board", 'return [post["text"][:20] for post in board]'))
    with pytest.raises(InputError, match="a tool's result"):
        simulate("talk.py", patch="drop agent=0")


def test_a_model_that_writes_prose_is_refused_before_any_call(ask, server):
    Path("talk.py").write_text(PROSE)
    server.reply = lambda body: "Peru"
    folder = ask("talk.py").folder
    with pytest.raises(InputError, match="would still reach agent 1 at step 1, in `heard`"):
        swarmlens.patch(folder, "0", "drop agent=0", game="talk.py", base_url=server.url, progress=False)
    assert len(server.requests) == 2  # The estimate of the patch's cost has found it.


def test_a_stored_trial_still_replays_if_it_would_now_be_refused(simulate, monkeypatch):
    write("a.say[:12]")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("swarmlens.kit.defining.check_hidden", AsyncMock())
        folder = simulate("talk.py", patch="drop agent=0").folder
    assert swarmlens.replay(folder, game="talk.py") == 1


@pytest.mark.parametrize("form", ["str", "Turn"])
def test_a_models_long_texts_are_cut_out_in_every_replicate(ask, server, form):
    Path("talk.py").write_text(ROUNDS.replace("FORM", form))
    numbers = count()
    server.reply = lambda body: json.dumps({"say": f"This is the thought numbered {next(numbers)}."})
    folder = ask("talk.py").folder
    patched = swarmlens.patch(folder, "0", "drop agent=0", game="talk.py", base_url=server.url, replicates=2)
    heard = swarmlens.load(folder).record(patched.trial).turns[-1].seen["heard"]
    assert heard.count("thought") == 3
    assert heard.startswith("0: \n1: ")


@pytest.mark.parametrize("form", ["str", "Turn"])
def test_the_placeholders_of_an_estimate_are_not_taken_for_a_leak(server, form):
    Path("talk.py").write_text(ROUNDS.replace("FORM", form))
    options = {"model": "openai:stand-in", "base_url": server.url, "seeds": "0", "out": "study"}
    assert swarmlens.estimate("talk.py", settings={"patch": "drop agent=0"}, **options).calls == 8
