"""An edit in a user's game does all that it says and no more, however the game passes words on."""

from pathlib import Path
from typing import Literal

import pytest

import swarmlens
from swarmlens import InputError
from swarmlens.core.edits import parse_edits
from swarmlens.core.generic_edits import KEYWORD_EDITS, overrules_fresh_answers
from swarmlens.core.tools import Tool

GAME = """
from dataclasses import dataclass
from pydantic import BaseModel
from swarmlens.kit import *

class Turn(Answer):
    say: Text | None
    tag: str = "none"
    facts: list[str]
    notes: dict[str, str]
    vote: int

@dataclass
class Post:
    text: str

class Board(BaseModel):
    posts: list[Post]

def speak(seen, uniform):
    agent = seen["agent"]
    facts, notes = [f"the fact of agent {agent}"], {"note": f"note {agent}"}
    return {"say": SAY, "facts": facts, "notes": notes, "vote": int(uniform < 0.5)}

def always(vote):
    return lambda seen, uniform: speak(seen, uniform) | {"vote": vote}

agents = {"fair": speak, "always0": always(0), "always1": always(1)}

@game(Settings, prompts={"turn": "{{ heard }}"}, measures=["vote"], simulated=agents)
async def play(settings, group):
    turns = await group.together(group.ask(agent, 0, Turn, heard="") for agent in range(2))
    await group.ask(2, 1, Turn, heard=HEARD, also=turns)
    return {"vote": turns[0].vote}
"""


@pytest.fixture
def play(simulate):
    def played(heard, say='f"hi {agent}"'):
        Path("talk.py").write_text(GAME.replace("HEARD", heard).replace("SAY", say))
        return simulate("talk.py").folder

    return played


def heard_after(folder, edit):
    patched = swarmlens.patch(folder, "0", edit, game="talk.py", replicates=0)
    return swarmlens.load(folder).record(patched.trial).turns[-1].seen["heard"]


@pytest.mark.parametrize(
    ("heard", "left"),
    [
        ("[turn.notes for turn in turns]", [{"note": "note 1"}]),
        ("[Post(turn.say) for turn in turns]", [{"text": "hi 1"}]),
        ("Board(posts=[Post(turn.tag) for turn in turns])", {"posts": [{"text": "none"}]}),
        ("[turn.model_copy(update={'vote': 7}) for turn in turns[:1]]", []),
        ("';'.join(turns[0].facts + turns[1].facts)", ";the fact of agent 1"),
    ],
)
def test_a_drop_removes_words_from_whatever_holds_them(play, heard, left):
    assert heard_after(play(heard), "drop message=0") == left


def test_a_view_that_is_fixed_to_what_was_recorded_can_still_have_an_effect():
    edits = parse_edits("view agent=0 field=heard to=x", KEYWORD_EDITS)
    assert overrules_fresh_answers(edits)
    assert not overrules_fresh_answers(parse_edits("view agent=0 step=2 field=heard to=x", KEYWORD_EDITS))


def test_a_drop_never_cuts_out_the_same_words_of_another_agent(play):
    folder = play('f"{turns[0].say} | {turns[1].say}"', say='"I vote for the first"')
    with pytest.raises(InputError, match="agent 1 says the same words"):
        heard_after(folder, "drop message=0")
    assert heard_after(folder, "drop message=0; drop message=1") == " | "


def test_replace_takes_optional_text_for_free_text(play):
    assert heard_after(play("[turns[0].say, turns[0].tag]"), "replace message=0 to=new") == ["new", "none"]


def test_an_answer_knows_which_fields_its_agent_gave(play):
    folder = play("turns[0].model_fields_set")
    assert swarmlens.load(folder).record("0").turns[-1].seen["heard"] == ["facts", "notes", "say", "vote"]


def test_an_edit_that_matches_the_record_by_chance_still_has_its_effect_measured(play):
    folder = play("[]")
    vote = swarmlens.load(folder).record("0").turns[0].answer["vote"]

    def effect(edit):
        return swarmlens.patch(folder, "0", edit, game="talk.py", replicates=30).effects.row(0, named=True)

    for edit in (f"answer agent=0 field=vote to={vote}", f"replace agent=0 field=vote to={vote}"):
        assert abs(effect(edit)["effect"]) == pytest.approx(0.5, abs=0.25)
    assert effect(f"model message=0 to=sim:always{vote}")["replicates"] == 30
    # This one is compared with the recorded answer, and so is truly idle.
    assert effect(f"replace message=0 field=vote to={vote}")["replicates"] == 0


def test_a_tool_is_described_as_it_is_written_whatever_was_described_before():
    def described(*choices):
        def vote(choice: Literal[choices]):
            """Vote."""

        return Tool.of(vote).spec.parameters

    assert '["left", "right"]' in described("left", "right")
    assert '["right", "left"]' in described("right", "left")
