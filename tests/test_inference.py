"""Reads that are inferred from words."""

import html
import json
import random

import pytest

from swarmlens.core.inference import ReadFinder
from swarmlens.core.record import Record, Turn

NORTH = "The northern bridge is closed until Tuesday, so we should take the ferry."
SOUTH = 'My map says "no ferry" in winter.\nTake the café road & don\'t stop 🙂 before the tunnel!'


def finder_of(*replies, **options):
    finder = ReadFinder(**options)
    for entry, reply in enumerate(replies):
        finder.add_reply(entry, reply)
    return finder


def found(finder, prompt):
    return [(read.entry, prompt[read.start : read.end]) for read in finder.find_reads(prompt)]


@pytest.mark.parametrize(
    "wrap",
    [
        str,
        str.upper,
        html.escape,
        lambda text: "  ".join(text.split()),
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    ],
)
def test_a_reply_is_found_with_its_span_however_it_is_wrapped(wrap):
    prompt = f'Here is the board\\n: ["{wrap(SOUTH)}", "{wrap(NORTH)}"] What now?'
    assert found(finder_of(NORTH, SOUTH), prompt) == [(1, wrap(SOUTH)), (0, wrap(NORTH))]


def test_a_field_of_a_reply_is_found_and_its_span_leaves_the_json_around_it():
    finder = finder_of(json.dumps({"note": NORTH, "say": "Meet me at noon."}))
    assert found(finder, '{"from": "Ada", "text": "Meet me at noon."}') == [(0, "Meet me at noon.")]


def test_text_without_spaces_is_found():
    said = "北边的桥已经关闭了我们应该坐渡轮。"
    assert found(finder_of(said), f"甲说：{said}你怎么看") == [(0, said)]  # noqa: RUF001


def test_what_a_prompt_held_first_is_no_evidence():
    finder = ReadFinder()
    assert not finder.find_reads(f"Your task: {NORTH}")
    finder.add_reply(0, f"As I was told, {NORTH}")
    assert not finder.find_reads(f"You were told, {NORTH}")
    assert [read.entry for read in finder.find_reads(f"Ada: As I was told, {NORTH}")] == [0]


def test_short_common_answers_and_chance_phrases_are_no_evidence():
    finder = finder_of("Yes.", "Sounds good to me.", "Sounds good to me!", NORTH, 'Ask the "Ministry of Bridges" now')
    assert not finder.find_reads("Yes. Sounds good to me. We should take the train. Ministry of Bridges: hello")


def test_the_reply_that_explains_most_is_preferred():
    relay = f"Ada told me this a moment ago: {NORTH} I have no reason to doubt her."
    finder = finder_of(NORTH, relay)
    assert found(finder, f"Bo: {relay}") == [(1, relay)]
    assert found(finder, f"Ada: {NORTH}") == [(0, NORTH)]
    assert [read[:2] for read in finder.find_reads(NORTH, relay)] == [(0, 0), (1, 1)]


def test_copies_of_one_text_are_the_latest_that_said_it():
    assert [entry for entry, _ in found(finder_of(*[NORTH] * 20), "\n".join([NORTH] * 12))] == list(range(8, 20))


@pytest.mark.parametrize("seed", range(3))
def test_replies_from_one_template_are_told_apart(seed):
    rng, finder, replies = random.Random(seed), ReadFinder(), []
    for entry in range(400):
        shown = sorted(rng.sample(range(entry), min(entry, 4)))
        prompt = "Board:\n" + "\n".join(f"Someone: {replies[read]}" for read in shown) + "\nYour turn."
        assert found(finder, prompt) == [(read, replies[read]) for read in shown]
        replies.append(f"Agent {entry % 20} has thought about it and now believes the answer is in box {entry // 20}.")
        finder.add_reply(entry, replies[-1])


def test_old_replies_are_forgotten_unless_they_are_still_read():
    finder = finder_of(NORTH, SOUTH, remembered_words=200)
    for entry in range(2, 100):
        finder.add_reply(entry, f"filler number {entry} goes here")
        assert found(finder, NORTH) == [(0, NORTH)]
    assert not finder.find_reads(SOUTH)


def test_a_record_infers_only_the_reads_that_its_game_did_not_declare():
    def turn(agent, step, heard, say, reads):
        return Turn(agent=agent, kind="turn", step=step, seen={"heard": heard}, answer={"say": say}, reads=reads)

    def reads_of(*turns):
        return [(list(event.reads), event.basis) for event in Record(turns=list(turns), measures={}).narrated()]

    first = [turn(0, 0, [], NORTH, []), turn(1, 0, [], NORTH, []), turn(2, 0, [], SOUTH, [])]
    assert reads_of(*first, turn(0, 1, [NORTH], "", [0]))[3] == ([0], "declared")
    assert reads_of(*first, turn(0, 1, [NORTH, f"Cy: {SOUTH}"], "", [0]))[3] == ([0, 2], "inferred")
    assert reads_of(*first, turn(0, 1, [SOUTH], "", None))[3] == ([2], "inferred")


def test_an_older_record_is_read_in_causal_order_whatever_its_kinds_are_called():
    accept = Turn(agent=1, kind="accept", step=0, seen={"offers": [NORTH]}, answer={"say": "I will take it."})
    propose = Turn(agent=0, kind="propose", step=0, seen={"good": "tea"}, answer={"say": NORTH})
    events = Record(turns=[accept, propose], measures={}).narrated()
    assert [(event.place.kind, event.reads) for event in events] == [("propose", []), ("accept", [0])]
