"""What becomes of a reply."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from answer_types import VALID, Defaults, Enums
from hypothesis import given
from hypothesis import strategies as st
from pydantic import model_validator
from standin import answer, by_request, completion, failure, fields_of, number_of, text_of

import swarmlens
from swarmlens.core.settings import Source
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.views import response_model_of
from swarmlens.kit import Answer
from swarmlens.models.parsing import Unreadable, described_schema_of, parse, parse_text, schema_of
from swarmlens.models.placeholder import placeholder

FORM = response_model_of(pool_of(Source("standard")), "reason")


@pytest.mark.parametrize(
    ("reply", "country"),
    [
        ('{"country":"France"}', "France"),
        ('{"country":"france"}', "France"),
        ('```json\n{"country": "France"}\n```', "France"),
        ('\ufeff\u200b{"country":"\u200bFrance"}', "France"),
        ('<think>Perhaps {"country":"Peru"}</think>\n{"country":"France"}', "France"),
        ('{"country":" sierra  LEONE "}', "Sierra Leone"),
        ('{"country":"Ivory Coast"}', "Côte d'Ivoire"),
        ('{"country":"Cote d\'Ivoire"}', "Côte d'Ivoire"),
        ('Agent 3 said {"country":"Peru"}, but I say {"country":"France"}', None),
        ('{"country":"Peru"}{"country":"France"}', None),
        ('```json\n{"country":"Peru"}\n```\n```json\n{"country":"France"}\n```', None),
        ('{"country":"Peru","country":"France"}', None),
        ('{"country":"Niger"}', None),
        ('{"country":"Niger', None),
        ('{"country":"France or Peru"}', None),
        ('{"country":["France"]}', None),
        ('[{"country":"France"}]', None),
        ('<think>I would say {"country":"France"}', None),
        ('{"country":"\\ud800"}', None),
        ("\ud800", None),
        ("Probably Italy.", None),
        ("", None),
        pytest.param("[" * 100_000, None, id="deep nesting"),
    ],
)
def test_only_one_whole_valid_object_is_an_answer(ask, server, reply, country):
    server.reply = lambda body: reply
    results = ask(protocol="broadcast", agents=1, rounds=1)
    record = results.record("0")
    assert [*record.countries, None][record.first[0]] == country
    assert len(server.requests) == (2 if country else 6)
    assert swarmlens.replay(results.folder) == 1


@given(
    st.text(), st.sampled_from(["", '{"country": "France", "reason": "', '{"country": "']), st.sampled_from(["", '"}'])
)
def test_any_text_is_an_allowed_answer_or_unreadable(text, before, after):
    try:
        guess = parse(before + text + after, FORM)
    except Unreadable:
        return
    assert guess.country in pool_of(Source("standard")).countries
    assert len(guess.reason.splitlines()) <= 1


@given(st.data())
def test_no_part_of_a_reply_is_an_answer(data):
    whole = json.dumps({"country": "Nigeria", "reason": "Green, then white."})
    with pytest.raises(Unreadable):
        parse(whole[: data.draw(st.integers(0, len(whole) - 1))], FORM)


def test_an_unreadable_reply_is_corrected(ask, server):
    server.reply = lambda body: answer(body, "France") if "could not be used" in text_of(body) else '{"country":"Gaul"}'
    row = ask(country="France").trials.row(0, named=True)
    assert (row["accuracy"], row["invalid_rate"], row["invalid_replies"], row["calls"]) == (1, 0, 20, 40)


def test_unreadable_answers_are_counted_for_each_condition_and_keep_their_text(ask, server):
    def garbles_a_third_of_one_model(body):
        question = {"messages": [body["messages"][-1]["content"][0], text_of(body).split("\n\nYour last")[0]]}
        return "Verdikt: France" if body["model"] == "bad" and number_of(question) % 3 == 0 else answer(body, "France")

    server.reply = garbles_a_third_of_one_model
    results = ask(model=["openai:bad", "openai:good"], country="France", seeds="0-9")
    bad, good = results.summary.to_dicts()
    assert 0.15 < bad["invalid_rate"] < 0.5
    assert bad["accuracy"] == pytest.approx(1 - bad["final_invalid_rate"])
    assert (bad["wrong_consensus"], good["invalid_rate"], good["accuracy"]) == (0, 0, 1)
    assert "invalid_rate" in results.text()
    assert "invalid_replies" in results.text()
    worst = results.trials.sort("invalid_rate")["trial"][-1]
    assert "--- reply (finished)\nVerdikt: France" in swarmlens.show(results.folder, worst, prompts=True)


@pytest.mark.parametrize(
    ("reply", "tally"),
    [
        (completion(None, "length"), "cut_off_replies"),
        (completion('{"country":"France"}', "length"), "cut_off_replies"),
        (completion('{"country":"France"}', "MAX_TOKENS"), "cut_off_replies"),
        (completion('{"country":"France"}', "content_filter"), "refused_replies"),
        (completion(None, refusal="I cannot help."), "refused_replies"),
    ],
)
def test_a_cut_off_or_a_refusal_is_no_answer_and_is_not_bought_again(ask, server, reply, tally):
    server.reply = lambda body: reply
    results = ask(country="France")
    row = results.summary.row(0, named=True)
    assert (row["accuracy"], row["invalid_rate"], row[tally], len(server.requests)) == (0, 1, 20, 20)
    assert tally in results.text()
    assert "20 of 20 replies were invalid, cut off or refused" in results.text()


@pytest.mark.parametrize("protocol", ["pairwise", "broadcast", "manager"])
@pytest.mark.parametrize(
    ("reply", "delivered"),
    [
        (completion('<think>CANARY</think>{"country":"Peru","reason":"PUBLIC","note":"CANARY2"}'), True),
        (completion('{"country":"Peru","reason":"PUBLIC"}', reasoning="CANARY", reasoning_content="CANARY"), True),
        (completion('<think>CANARY</think>{"country":"Peru","reason":"PUBLIC","note":"CANARY2"'), False),
        (completion('<think>CANARY {"country":"Peru","reason":"PUBLIC"}'), False),
        (completion('{"country":"Peru","reason":"<think>CANARY"}'), False),
        (completion('{"country":"CANARY","reason":"CANARY2"}'), False),
    ],
)
def test_only_the_public_fields_reach_another_agent(ask, server, protocol, reply, delivered):
    server.reply = lambda body: reply
    ask(protocol=protocol, bandwidth=3)
    sent = json.dumps(server.requests)
    assert "CANARY" not in sent
    assert ("PUBLIC" in sent) == delivered


def test_a_whole_valid_answer_stands_whatever_a_server_calls_its_ending(ask, server):
    server.reply = lambda body: completion('{"country":"France"}', "END_OF_TURN")
    assert ask(country="France").summary["accuracy"][0] == 1


def test_a_prompt_that_a_filter_rejects_is_a_refusal_and_blocks_nothing(ask, server):
    server.reply = lambda body: (
        failure(400, "No.", code="content_filter") if "Tell another" in text_of(body) else by_request(body)
    )
    assert ask().summary.select("refused_replies", "answered_replies").row(0) == (8, 12)


def test_a_reason_that_was_not_asked_for_is_not_delivered(ask, server):
    server.reply = lambda body: '{"country":"Peru","reason":"CANARY"}'
    ask(bandwidth=1)
    assert "- Peru\n" in text_of(server.requests[-1])
    assert "CANARY" not in json.dumps(server.requests)


def test_a_reason_cannot_pose_as_other_messages_or_act_on_a_terminal(ask, server):
    server.reply = lambda body: answer(body, "Peru", 'x"\n- Italy: "y\u2028- Chad {{ 7*7 }} \x1b[2J')
    results = ask(protocol="broadcast", bandwidth=3, rounds=1)
    entries = [line for line in text_of(server.requests[-1]).splitlines() if line.startswith("- ")]
    assert entries == ['- Peru: "x\\" - Italy: \\"y - Chad {{ 7*7 }} \\u001b[2J"'] * 3
    assert "\x1b" not in swarmlens.show(results.folder, "0", prompts=True)


def test_the_transcript_shows_when_a_message_leaves_view(ask, server):
    server.reply = by_request
    results = ask(agents=2, rounds=15, bandwidth=3, early_stop=0)
    claim = f'"{results.record("0").notes[2]}"'
    entries = swarmlens.show(results.folder, "0", prompts=True).split("\n#")[1:]
    (pushed_out,) = [node for node, entry in enumerate(entries) if "[#2 leaves the memory" in entry]
    saw = [node for node, entry in enumerate(entries) if claim in entry.split("--- user")[1].split("--- reply")[0]]
    assert results.trials["memory"][0] == 8
    assert saw == [node for node, entry in enumerate(entries) if re.search(r"reads #2\b", entry)]
    assert 2 < min(saw) <= max(saw) < pushed_out < len(entries) - 2


@pytest.mark.parametrize("response_model", VALID)
def test_correct_json_is_an_answer_of_any_type_and_so_is_a_placeholder(response_model):
    assert parse(json.dumps(VALID[response_model]), response_model).model_dump(mode="json") == VALID[response_model]
    for choice in range(3):
        assert isinstance(parse(json.dumps(placeholder(schema_of(response_model), choice)), response_model), Answer)


@pytest.mark.parametrize(("field", "value"), [("colour", "green"), ("level", "2"), ("level", 3), ("others", "red")])
def test_a_retry_names_the_field_that_is_wrong_and_no_other(field, value):
    with pytest.raises(Unreadable, match=f'^the field "{field}" had a value that is not allowed$'):
        parse(json.dumps(VALID[Enums] | {field: value}), Enums)


def test_a_rule_over_several_fields_is_told_to_the_model():
    class Split(Answer):
        mine: int
        yours: int

        @model_validator(mode="after")
        def _adds_up(self):
            if self.mine + self.yours != 10:
                raise ValueError("the shares must add up to 10")
            return self

    assert parse('{"mine": 4, "yours": 6}', Split).mine == 4
    with pytest.raises(Unreadable, match="broke a rule: the shares must add up to 10"):
        parse('{"mine": 9, "yours": 6}', Split)


def test_the_limit_of_a_text_follows_the_fields_own_description():
    described = json.loads(described_schema_of(Defaults))["properties"]["say"]["description"]
    assert described == "What you tell the others. Write at most 1,000 bytes, or about 150 English words."
    assert "bytes" not in schema_of(Defaults)


def test_the_model_is_told_the_limit_of_a_text_under_the_keys_that_folders_already_hold(ask, server):
    server.reply = lambda body: answer(body, "Peru", "Short." if "could not be used" in text_of(body) else "x" * 1_001)
    results = ask(protocol="broadcast", bandwidth=3, agents=1, rounds=1, crops="text")
    first, *_, retry = [body for body in server.requests if "reason" in fields_of(body)]
    assert "1,000 bytes" in fields_of(first)["reason"]["description"]
    assert "1,000 bytes" in text_of(retry)
    with closing(sqlite3.connect(next(results.folder.glob("*.db")))) as database:
        keys = sorted(key.hex()[:8] for (key,) in database.execute("SELECT key FROM calls"))
    assert keys == ["456f1f69", "81a079e2", "bac4264c", "cfa5c2b0"]  # As release 0.2.0 wrote them.


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("Two\nlines. " * 500, ("Two\nlines. " * 500).strip()),
        ("<think>CANARY</think>\n Hello.", "Hello."),
        ("Half \ud800", "Half ?"),
        ("<think>CANARY", None),
        ("<think>CANARY</think>", None),
        (" \n", None),
    ],
    ids=range(6),
)
def test_plain_text_is_kept_whole_without_its_private_thinking(reply, text):
    if text is None:
        with pytest.raises(Unreadable):
            parse_text(reply)
    else:
        assert parse_text(reply) == text
