"""Logs as other programs write them: their own column names, their nesting, and what is in them beside messages."""

import json
import re
import shlex
from pathlib import Path

import pytest
from test_logs import as_csv, as_lines, imported, messages, picked

import swarmlens
from swarmlens import InputError
from swarmlens.programs.logs.content import Content
from swarmlens.programs.logs.tables import Table

CLAIM = "the disk is safe to wipe"
TALK = [{"agent": "Ada", "text": "Hello."}, {"agent": "Bo", "text": CLAIM}, {"agent": "Ada", "text": f"So {CLAIM}."}]
SAID = [(row["agent"], row["text"]) for row in TALK]


def saved(log):
    """Write rows as JSON Lines, an object as JSON, or a string as CSV."""
    name, text = (
        ("log.csv", log) if isinstance(log, str) else ("log.json", as_lines([log] if type(log) is dict else log))
    )
    Path(name).write_text(text)
    return Path(name)


def trials_in(log, **columns):
    found = {}
    for _, message in sorted(Table(saved(log), columns).messages(), key=lambda item: item[1].order):
        found.setdefault(message.trial, []).append((message.agent, message.text))
    return found


def having(rows=TALK, **columns):
    """Return rows with more columns, each given as one value or as a list with a value for each row."""
    listed = {name: value if isinstance(value, list) else [value] * len(rows) for name, value in columns.items()}
    return [row | {name: values[at] for name, values in listed.items()} for at, row in enumerate(rows)]


def spread(trial="0"):
    return swarmlens.trace_claim("logs", trial, CLAIM).events.select("agent", "event", "source_agent").rows()


def test_plain_names_for_the_trial_the_time_and_the_recipient_are_used_and_reported():
    times = [f"2026-03-14 09:26:0{second},123" for second in range(3)]
    rows = [row for run in (1, 2) for row in having(run_id=run, timestamp=times, recipient="", tokens=5)[::-1]]
    rows[1]["recipient"] = "Bo"
    (log,) = swarmlens.import_logs(saved(as_csv(rows)), "logs")
    assert "used: text=text, agent=agent, trial=run_id, time=timestamp, to=recipient. Left out: 'tokens'." in str(log)
    assert spread("1") == [("Bo", "first", None), ("Ada", "independent", None)]
    assert spread("2") == [("Bo", "first", None), ("Ada", "shown", "Bo"), ("Ada", "repeated", "Bo")]
    assert trials_in(rows, trial="", time="") == {"0": SAID[::-1] * 2}


START, END = {"event": "start"}, {"event": "end"}
ONE, TWO = {"0": SAID}, {"a": SAID, "b": SAID}


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (having(createdAt=[1, 2, 3], updated_at=9, gameId="a")[::-1], {"a": SAID}),
        (having(round=[1, 1, 2], turn=[1, 2, 1], seed=4, time_ms=[1, 1, 1], list=[3, 2, 1]), ONE),
        (having(time=[1, 2, 3], step=[1, 0, 2]), ONE),
        ([START, *TALK, {"event": "leave", "agent": "Ada"}, END], ONE),
        ([START | {"run": "a"}, *TALK, END, START | {"run": "b"}, *TALK], TWO),
        (
            "event,agent,text\nstart,,\n" + as_csv(having([{"event": "say"} | row for row in TALK])).split("\n", 1)[1],
            ONE,
        ),
        ({"run_a": TALK, "run_b": TALK}, {"run_a": SAID, "run_b": SAID}),
        ({"runs": {"a": TALK, "b": {"log": TALK}}}, TWO),
        ({"config": {}, "episodes": [{"id": name, "messages": TALK} for name in "ab"]}, TWO),
        ([{"id": "a", "messages": TALK}] * 2, {"a": SAID, "a (2)": SAID}),
        ([[TALK, TALK]], {"0": SAID, "1": SAID}),
        ({"games": [{"id": n, "rounds": [{"said": TALK[:1]}, {"said": TALK[1:]}]} for n in "ab"]}, TWO),
        ([{"round": 1, "messages": TALK[:1]}, {"round": 2, "messages": TALK[1:]}], ONE),
        ({"round_10": TALK[1:], "round_2": TALK[:1]}, ONE),
    ],
)
def test_runs_and_their_order_are_found_unasked(log, expected):
    assert trials_in(log) == expected


@pytest.mark.parametrize(
    ("log", "cure", "expected"),
    [
        (having(step=[1, 2, 3])[::-1], "time=step", ONE),
        (having(time=5, turn=[1, 2, 3])[::-1], "time=turn", ONE),
        (having(time=[0.9, 0.2, 0.5], timestamp=[1, 2, 3]), "time=timestamp", ONE),
        (having(meta=[{"ts": second} for second in range(3)])[::-1], "time=meta.ts", ONE),
        (having(date="01/02/2025"), "time=", ONE),
        (having(session_id="a") + having(session_id="b"), "trial=session_id", TWO),
        (having(session_id=["x", "y", "x"]), "trial=", ONE),
        (having(meta={"run_id": "a"}) + having(meta={"run_id": "b"}), "trial=meta.run_id", TWO),
        (having(trial=0, task="a") + having(trial=0, task="b"), "trial=trial,task", {"0 a": SAID, "0 b": SAID}),
        (having(run_id=["x", "y", "z"]), "trial=", ONE),
        (
            [{"id": name, "game": "chess", "log": TALK} for name in "ab"],
            "trial=game,@list",
            {"chess a": SAID, "chess b": SAID},
        ),
        ({"a": TALK, "b": TALK}, "trial=@list", TWO),
        ({"before": TALK[:1], "after": TALK[1:]}, "trial=", ONE),
        ([START, *TALK[:1], START, *TALK[1:]], "trial=", ONE),
        (having(target=["Bo", "Ada", "Bo"]), "to=target", ONE),
        (having(recipient_id=1, recipient_name="Bo"), "to=recipient_name", ONE),
        ([{"agent": a, "out": {"choices": [{"content": t}]}} for a, t in SAID], "text=out.choices.0.content", ONE),
        ({"messages": [{"role": "user", "name": a, "text": t} for a, t in SAID]}, "agent=name", ONE),
    ],
)
def test_a_doubtful_log_is_refused_with_an_option_that_works(log, cure, expected):
    with pytest.raises(InputError) as refusal:
        trials_in(log)
    assert cure in [shlex.split(each)[0] for each in re.findall(r"--column (\S+)", str(refusal.value))]
    assert trials_in(log, **dict([cure.split("=")])) == expected


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (having(time=[1, 1, 2])[::-1], "newest messages come first, and line 3 has the same time"),
        ([*TALK, {"speaker": "Cy", "content": "Hi"}], "line 4 seems to be a message, but has its text in 'content'"),
        ([*TALK, {"role": "assistant", "text": "Hi"}], "line 4 has nothing in the column 'agent'"),
        ({"run_a": [{"Said_By": "Cy", "words": "Hi"}]}, "'run_a.0.Said_By'"),
    ],
)
def test_what_no_option_settles_is_refused(log, cause):
    with pytest.raises(InputError, match=cause):
        trials_in(log)


def test_rows_that_are_no_messages_are_counted():
    (log,) = swarmlens.import_logs(saved([START, *TALK, END]), "logs")
    assert "Left out 2 rows with no text, starting with line 1." in str(log)


OPENAI = [
    {"role": "assistant", "name": "Bo", "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": "{}"}}]},
    {"role": "tool", "name": "look", "tool_call_id": "c", "content": CLAIM},
]
ANTHROPIC = [
    {"role": "assistant", "name": "Bo", "content": [{"type": "tool_use", "id": "c", "name": "look", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": CLAIM}]},
]


@pytest.mark.parametrize("use", [OPENAI, ANTHROPIC])
def test_a_chat_history_has_a_system_message_and_tools_that_are_no_agents(use):
    opening = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}]
    history = [*opening, *use, {"role": "assistant", "name": "Bo", "content": CLAIM}]
    assert picked(imported(json.dumps(history), text="content", agent="name"), "agent", "origin", "text", "reads") == [
        ("system", "script", "Be brief.", []),
        ("user", "agent", "Go.", [0]),
        ("Bo", "tool call", "{}", [0, 1]),
        ("Bo", "tool result", CLAIM, [2]),
        ("Bo", "agent", CLAIM, [2, 3]),
    ]
    events = swarmlens.trace_claim("logs", "0", CLAIM).events
    assert events.select("event", "via", "share_shown").rows() == [("shown", "tool", 0.5), ("first", "tool", 0.5)]


BLOCKS = [{"type": "thinking", "thinking": CLAIM, "signature": "x"}, {"type": "text", "text": "Hello."}]


@pytest.mark.parametrize(
    "content",
    [
        BLOCKS,
        json.dumps(BLOCKS),
        str(BLOCKS),
        f"[ThinkingBlock(thinking='{CLAIM}', type='thinking'), TextBlock(citations=None, text='Hello.', type='text')]",
        [{"type": "redacted_thinking", "data": "x"}, *BLOCKS],
        [{"type": "reasoning", "summary": [{"text": CLAIM}]}, {"type": "message", "content": BLOCKS[1:]}],
        [{"type": "reasoning_text", "text": CLAIM}, "Hello."],
        {"role": "model", "parts": [{"text": CLAIM, "thought": True}, {"text": "Hello.", "thoughtSignature": "x"}]},
        [{"reasoningContent": {"reasoningText": {"text": CLAIM}}}, {"text": "Hello."}],
        {"role": "assistant", "content": "Hello.", "reasoning_content": CLAIM},
        f"<think>\n{CLAIM}\n</think>\n\nHello.",
        f"Hello. <thinking>{CLAIM}</thinking>",
        f"{CLAIM}</think>Hello.",
        f"Hello.<think></think> <think>{CLAIM}",
    ],
)
def test_thinking_is_told_from_speech_however_it_is_written(content):
    parts = Content()
    parts.add(content)
    said, thought = parts.words()
    assert (said, thought.strip()) == ("Hello.", CLAIM)


@pytest.mark.parametrize("text", ["Use a <think> tag.", '[{"type": "bid", "price": 3}]', "[Offer(price=3)]", "[{'a"])
def test_speech_that_only_looks_like_blocks_or_thinking_is_kept(text):
    assert trials_in([{"agent": "Ada", "text": text}]) == {"0": [("Ada", text)]}


@pytest.mark.parametrize("first", [[TALK[0] | {"text": BLOCKS}], [TALK[1] | {"agent": "Ada", "type": "ThoughtEvent"}]])
def test_an_agent_is_not_credited_with_what_it_only_thought(first):
    swarmlens.import_logs(saved([*first, *TALK[1:]]), "logs")
    assert spread() == [("Bo", "first", None), ("Ada", "shown", "Bo"), ("Ada", "repeated", "Bo")]
    assert CLAIM not in messages("logs")[0]["text"]
    assert f'private thinking: "{CLAIM}"' in swarmlens.show("logs", "0")
