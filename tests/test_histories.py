"""Chat histories and tools in the journal: their size, and everything that reads them back."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from archives import members_of, rewritten
from hypothesis import given, settings
from hypothesis import strategies as st

import swarmlens
from swarmlens.models.calls import call_key, stored_call, stored_message
from swarmlens.models.model import Model
from swarmlens.models.request import ChatMessage, Picture, Request, ToolCall, ToolSpec
from swarmlens.models.routes import route_of
from swarmlens.store.database import previewing, reading, writing
from swarmlens.store.histories import Histories
from swarmlens.store.journal import Address, Journal, Reply

MODEL = Model(name="m", route="openai:m", base_url="http://127.0.0.1:1/v1")
ROUTE = route_of(MODEL)
TOOLS = (ToolSpec("look_up", "Look a word up.", '{"type": "object", "properties": {"word": {"type": "string"}}}'),)
PICTURE = Picture(np.arange(48, dtype=np.uint8).reshape(4, 4, 3))

# Half an emoji included, which UTF-8 cannot hold. JSON joins a high half to a low one, so only the high are drawn.
texts = st.text(st.characters() | st.just("\ud83d"), max_size=8).filter(
    lambda text: json.loads(json.dumps(text)) == text
)
tool_calls = st.lists(st.builds(ToolCall, texts, texts, texts), max_size=2).map(tuple)
messages = st.one_of(
    st.builds(ChatMessage, st.just("user"), texts, st.sampled_from([(), (PICTURE,)])),
    st.builds(ChatMessage, st.just("assistant"), texts, tool_calls=tool_calls, native=st.none() | texts),
    st.builds(ChatMessage, st.just("tool"), texts, tool_call_id=texts, is_error=st.booleans()),
)
requests = st.builds(Request, st.lists(messages, min_size=1, max_size=5).map(tuple), st.sampled_from([(), TOOLS]))
replies = st.builds(
    lambda text, calls, native: Reply(text, "finished", "{}", tool_calls=calls, native=native),
    texts,
    tool_calls,
    st.none() | texts,
)


def store(database, step, request, reply):
    journal, address = Journal(database), Address(0, 0, 0, "talk", step, 0)
    key = call_key(MODEL, address, request)
    journal.enter(key, stored_call(database, ROUTE, address, request, {}), bill=step)
    journal.answer(key, reply)
    number, found = journal.find(key)
    database.sql.execute("INSERT INTO uses VALUES (0, ?)", (number,))
    return found


@settings(max_examples=40)
@given(st.lists(st.tuples(requests, replies), min_size=1, max_size=4))
def test_any_request_and_reply_are_read_back_exactly(exchanges):
    with previewing(Path("nowhere")) as database:
        for step, (request, reply) in enumerate(exchanges):
            assert store(database, step, request, reply) == reply
        for (request, reply), (call, found) in zip(exchanges, Journal(database).calls(0), strict=True):
            assert found == reply
            if call.history:
                links = Histories(database).links(call.history)
                assert [link.message for link in links] == list(map(stored_message, request.messages))
            else:
                assert (request.is_single_turn, call.user) == (True, request.user)


def converse(folder, turns, window=None):
    """Store a conversation of 1 kB messages, and return the file's size and the number of rows written."""
    history = []
    with writing(Path(folder)) as database:
        for step in range(turns):
            history.append(ChatMessage("user", f"{step:1000}"))
            seen = history[-window:] if window else history
            request = Request((ChatMessage("system", "Be brief."), *seen), TOOLS)
            history.append(
                ChatMessage.from_reply(store(database, step, request, Reply(f"{-step:1000}", "finished", "")))
            )
        rows = database.sql.total_changes
    return Path(folder, "swarmlens.db").stat().st_size, rows


def test_a_conversation_twice_as_long_takes_twice_the_space_and_the_writes():
    (size, rows), (double_size, double_rows) = converse("short", 200), converse("long", 400)
    assert double_size < 2.05 * size < 2.05 * 200 * 6_000
    assert double_rows < 2.01 * rows


def test_a_long_conversation_is_read_back_whole_at_every_length():
    converse("study", 70)
    with reading(Path("study")) as database:
        lengths = [len(Histories(database).links(call.history)) for call, _ in Journal(database).calls(0)]
    assert lengths == list(range(2, 142, 2))


def test_a_window_that_slides_over_a_conversation_stores_each_message_once():
    converse("study", 50, window=21)
    with reading(Path("study")) as database, closing(database.sql.execute("SELECT length(data) FROM blobs")) as sizes:
        assert sum(size > 1_000 for (size,) in sizes) == 99


def test_a_study_of_histories_is_shown_resumed_and_replayed(ask, server, chatting):
    ask(out="study", agents=2, rounds=1)
    sent = len(server.requests)
    ask(out="study", agents=2, rounds=1, early_stop=4)
    assert (len(server.requests), swarmlens.replay("study")) == (sent, 2)

    trial = swarmlens.load("study").trials["trial"][0]
    shown = swarmlens.show("study", trial, call=1, images="images")
    parts = [
        "--- tools\nlook_up: Look a word up.",
        "--- system\n",
        "--- user\nLook it up.",
        "[tool call c1] look_up({})",
    ]
    parts += [f"--- tool error for c1\nNo word in {Path.cwd()}", "--- user\n[image ", "--- reply (finished)"]
    assert sorted(parts, key=shown.index) == parts
    assert len(list(Path("images").iterdir())) == 1
    everything = swarmlens.show("study", trial, prompts=True)
    assert everything.count("Look it up.") == 1
    assert everything.count("--- the history up to message 4, as under #0") == sent - 1


def test_histories_are_exported_with_no_private_folder_and_imported_whole(ask, server, chatting, monkeypatch):
    monkeypatch.setattr("swarmlens.report.page.save_figures", lambda *_: None)
    (trial,) = ask(out="study", agents=2, rounds=1).trials["trial"]
    members = members_of(swarmlens.export("study", "study.zip"))
    pages = [path.read_bytes() for path in swarmlens.write_report("study").parent.rglob("*.js")]
    assert any(b"No word in /***" in page for page in pages)
    assert not any(str(Path.cwd()).encode() in data for data in [*members.values(), *pages])
    transcript = json.loads(members[f"transcripts/{trial}.json"])
    roles, history = [], transcript["calls"][0]["history"]
    while history:
        roles.insert(0, transcript["histories"][history]["role"])
        history = transcript["histories"][history]["earlier"]
    assert roles == ["system", "user", "assistant", "tool", "user"]
    assert transcript["tools"][transcript["calls"][0]["tools"]][0]["name"] == "look_up"

    for _ in range(2):
        swarmlens.import_archive("study.zip", "received")
    assert swarmlens.replay("received") == 1
    assert "--- tool error for c1\nNo word in /***" in swarmlens.show("received", trial, call=1)
    assert not any(swarmlens.import_archive("study.zip", "study"))


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE histories SET earlier = hash WHERE earlier IS NULL",
        "UPDATE histories SET message = (SELECT max(message) FROM histories)",
        "DELETE FROM histories WHERE earlier IS NULL",
        "DELETE FROM blobs WHERE hash IN (SELECT max(message) FROM histories)",
        "DELETE FROM blobs WHERE instr(substr(data, 1, 4), CAST('PNG' AS BLOB))",
        "UPDATE turns SET history = 'none'",
        "UPDATE turns SET tools = (SELECT max(message) FROM histories)",
        "UPDATE turns SET (tool_calls, native) = ('[[1, 2]]', 'null')",
    ],
)
def test_an_archive_with_an_unsound_history_is_refused(ask, chatting, change):
    ask(out="study", agents=2, rounds=1)
    archive = swarmlens.export("study", "study.zip", messages=False)
    Path("journal.db").write_bytes(members_of(archive)["swarmlens.db"])
    with closing(sqlite3.connect("journal.db")) as connection:
        connection.executescript(change)
    with pytest.raises(swarmlens.InputError, match="not sound"):
        swarmlens.import_archive(rewritten(archive, {"swarmlens.db": Path("journal.db").read_bytes()}), "received")
