"""Importing logs: tables of messages, Inspect's logs and OpenTelemetry's spans."""

import csv
import gzip
import io
import json
import random
import sqlite3
from pathlib import Path

import pytest
from archives import members_of, rewritten, rows_of

import swarmlens
from swarmlens import InputError

EXAMPLE = Path(__file__).parents[1] / "examples/rumour.csv"
CLOSED = "I walked to the river this morning and the northern bridge is closed."
FERRY = "In that case we should all take the ferry, which leaves at noon."
ROWS = [
    {"trial": "7", "agent": "scout", "to": "planner", "time": "2025-03-14T09:00:00", "text": f'Say "hi";\n{CLOSED}'},
    {"trial": "7", "agent": "cook", "to": "", "time": "2025-03-14T09:00:02", "text": "=Café, anyone? 🙂"},
    {"trial": "7", "agent": "planner", "to": "", "time": "2025-03-14T09:00:01", "text": FERRY},
    {"trial": "9", "agent": "cook", "to": "", "time": "2025-03-14T08:00:00", "text": ""},
]
EXPECTED = [
    (7, 0, "scout", ROWS[0]["text"], []),
    (7, 1, "planner", FERRY, [0]),
    (7, 2, "cook", ROWS[1]["text"], [1]),
    (9, 0, "cook", "", []),
]


def as_csv(rows, **options):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **{"lineterminator": "\n"} | options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def imported(contents, name="log.jsonl", into="logs", **columns):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    swarmlens.import_logs(name, into, columns=columns)
    return messages(into)


def messages(folder):
    return json.loads(swarmlens.load(folder).text("messages", "json"))


def picked(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


SAVED = {
    "log.csv": as_csv(ROWS),
    "excel.csv": "\ufeffsep=;\r\n" + as_csv(ROWS, delimiter=";").replace("\n", "\r\n") + ";;;;\r\n",
    "titled.txt": "Night shift\t\t\t\t\n\n" + as_csv(ROWS, delimiter="\t").replace("agent", " Agent ", 1),
    "joined.csv": as_csv(ROWS[:2]) + "\ufeff" + as_csv(ROWS[2:]),
    "spaces.csv": as_csv(ROWS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "log.jsonl": as_lines(ROWS),
    "spaced.log": "\n" + as_lines(ROWS).replace("}\n", "}\r\n\r\n\ufeff") + "\0\0",
    "log.jsonl.gz": gzip.compress(as_lines(ROWS).encode()),
    "log.json": json.dumps(ROWS, indent=2, ensure_ascii=False),
    "wrapped.json": json.dumps({"saved": "today", "messages": ROWS}),
    "pandas.jsonl": as_lines(row | {"trial": float(row["trial"]), "to": row["to"] or float("nan")} for row in ROWS),
    "chats.jsonl": as_lines(
        {"trial": trial, "turns": [{k: v for k, v in row.items() if k != "trial"} for row in rows]}
        for trial, rows in ((7, ROWS[:3]), (9, ROWS[3:]))
    ),
    "blocks.jsonl": as_lines(row | {"text": [{"type": "text", "text": row["text"]}]} for row in ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_is_the_same_log_however_it_was_saved(name):
    assert picked(imported(SAVED[name], name), "seed", "entry", "agent", "text", "reads") == EXPECTED
    Path("clean.csv").write_text(as_csv(ROWS), encoding="utf-8")
    assert swarmlens.import_logs("clean.csv", "logs")[0].trials == 0


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.jsonl", as_lines(ROWS)[:-20], "line 4 ends in the middle"),
        ("a.jsonl", as_lines(ROWS[:1]) + "Traceback\n", "line 2 is not JSON"),
        ("a.jsonl", as_lines(ROWS[:1]) + "[" * 100_000, "line 2 is nested too deeply"),
        ("a.jsonl", as_lines([{"agent": "a", "content": "b"}]), "line 1 has no column 'text'.*--column text=content"),
        ("a.jsonl", as_lines([*ROWS, ROWS[0] | {"agent": None}]), "line 5 has nothing in the column 'agent'"),
        ("a.jsonl", as_lines([*ROWS, ROWS[0] | {"time": ""}]), "line 5 has no time, but line 1 has a time"),
        ("a.jsonl", as_lines([*ROWS, ROWS[0] | {"time": "2025-03-14T09:00Z"}]), "line 5 has a time with a zone"),
        ("a.jsonl", as_lines([*ROWS, ROWS[0] | {"trial": ""}]), "line 5 has no trial"),
        ("a.json", json.dumps(ROWS, indent=1).replace('"cook",', '"cook"', 1), "line 12 is not JSON"),
        ("a.json", json.dumps([*ROWS, 3]), "item 5 of the list at line 1 is not a JSON object"),
        ("a.json", json.dumps({"agent": {"0": "a"}, "text": {"0": "b"}}), "line 1 has a list or an object"),
        ("a.csv", as_csv([ROWS[2] | {"time": "01/02/2025 09:00"}]), "line 2 has the time '01/02/2025 09:00'"),
        ("a.csv", "agent,text\na,one\nb,two, three\n", "line 3 has 3 cells"),
        ("a.csv", 'agent,text\na,"one\nb,two\n', "line 2 is not CSV"),
        ("a.csv", "agent,text,Text\na,b,c\n", "line 1 has the column 'text' twice"),
        ("a.csv", "agent,text\na,b\nc,café\n".encode("cp1252"), "line 3 is not UTF-8"),
        ("a.csv", "agent,text\na,b\n".encode("utf-16"), "line 1 is not UTF-8"),
        ("a.csv.gz", gzip.compress(as_csv(ROWS).encode())[:-20], "cut short"),
        ("a.csv", "agent,text\n", "no messages"),
        ("a.csv", "agent,text\na,\n", "every message is empty"),
        ("a.csv", "", "no messages"),
    ],
    ids=lambda value: value if len(value) < 30 and isinstance(value, str) else "",
)
def test_a_faulty_file_names_its_line_and_cause_and_changes_nothing(name, contents, cause):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    with pytest.raises(InputError, match=f"cannot import '{name}': .*{cause}"):
        swarmlens.import_logs([EXAMPLE, name], "logs")
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("staging.MAX_MESSAGES", 3),
        ("staging.MAX_TRIALS", 1),
        ("staging.MAX_MESSAGE_BYTES", 99),
        ("files.MAX_PIECE", 99),
    ],
)
def test_a_file_past_a_limit_is_refused(monkeypatch, limit, value):
    monkeypatch.setattr(f"swarmlens.programs.logs.{limit}", value)
    with pytest.raises(InputError, match=f" {value} "):
        imported(as_lines(ROWS))


def test_the_command_maps_columns_and_infers_reads_from_prompts(cli):
    rows = [
        {"run": "day-1", "who": "scout", "said": {"body": f"Private: I am lost. {CLOSED}"}, "prompt": "Report."},
        {"run": "day-1", "who": "cook", "said": {"body": "Lunch is ready \ud83d"}, "prompt": "Report."},
        {"run": "day-1", "who": "planner", "said": {"body": FERRY}, "prompt": [{"role": "user", "content": CLOSED}]},
    ]
    Path("log.jsonl").write_text(as_lines(rows))
    mapped = [f"--column={pair}" for pair in ("trial=run", "agent=who", "text=said.body")]
    assert "added 1 trial and 3 messages" in cli("import", "log.jsonl", "--into", "logs", *mapped).stdout
    assert picked(messages("logs"), "reads", "basis") == [([], "inferred"), ([], "inferred"), ([0], "inferred")]
    assert f"[user]\n{CLOSED}" in swarmlens.show("logs", "day-1", call=2)
    with pytest.raises(InputError, match="no row has the column 'when'"):
        imported(as_lines(ROWS), time="when")


@pytest.mark.parametrize("seed", range(4))
def test_without_prompts_an_agent_possibly_saw_what_was_sent_since_it_last_spoke(seed):
    rng = random.Random(seed)
    rows = [
        {"agent": rng.randrange(5), "to": rng.sample(range(5), 2) if rng.random() < seed / 4 else None, "text": "Hi"}
        for _ in range(80)
    ]
    expected = []
    for entry, row in enumerate(rows):
        last = max((at for at in range(entry) if rows[at]["agent"] == row["agent"]), default=0)
        hearers = {at: [rows[at]["agent"], *(rows[at]["to"] or range(5))] for at in range(last, entry)}
        expected.append((row["agent"], [at for at in hearers if row["agent"] in hearers[at]], "possible"))
    assert picked(imported(as_lines(rows)), "agent", "reads", "basis") == expected


def test_a_recipient_who_never_speaks_is_reported():
    Path("log.csv").write_text("agent,to,text\na,#general,Hello\nb,\"['A', 'c']\",Hi\na,all,Bye\nc,,So long")
    (log,) = swarmlens.import_logs("log.csv", "logs")
    assert "never speak ('#general')" in str(log)
    assert [row["reads"] for row in messages("logs")] == [[], [], [0, 1], [1, 2]]


def test_names_that_look_alike_are_reported_and_unambiguous_dates_are_read():
    rows = ["agent,time,text", "Zo\u00eb,2 Apr 2025 08:00,c", "Zoe\u0308,01.04.2025 09:00:00,b", "ZOE,2025/03/31,a"]
    Path("log.csv").write_text("\n".join(rows), encoding="utf-8")
    assert swarmlens.import_logs("log.csv", "logs")[0].lookalikes == [("ZOE", "Zo\u00eb")]
    assert picked(messages("logs"), "agent", "text") == [("ZOE", "a"), ("Zo\u00eb", "b"), ("Zo\u00eb", "c")]


def test_names_that_look_alike_in_different_trials_are_reported():
    Path("log.csv").write_text("trial,agent,text\n1,scout,a\n1,cook,b\n2,SCOUT,c\n2,cook,d")
    assert swarmlens.import_logs("log.csv", "logs")[0].lookalikes == [("scout", "SCOUT")]


def test_a_log_is_read_labelled_and_shared_like_any_study_but_never_played(server, simulate):
    rows = imported(as_lines([*ROWS, ROWS[3] | {"text": f"See {Path.cwd()}/notes"}]))
    assert "[possibly saw #0]" in swarmlens.show("logs", "7")
    assert "log.jsonl" in swarmlens.load("logs").text()
    page = swarmlens.write_report("logs")
    assert "We imported 2 trials from log.jsonl" in page.read_text()
    assert not any(str(Path.cwd()) in path.read_text() for path in (page.parent / "replays").iterdir())

    Path("questions.toml").write_text(QUESTIONS)
    server.reply = lambda body: json.dumps({"travel": "yes" if "ferry" in json.dumps(body) else "no"})
    swarmlens.label("logs", "openai:stand-in", questions="questions.toml", base_url=server.url, report=False)
    archive = swarmlens.export("logs", "logs.zip")
    assert sorted(row["value"] for row in rows_of(archive, "labels.csv")) == ["no", "no", "no", "yes"]
    assert [row["agent"] for row in rows_of(archive, "messages.csv")] == [row["agent"] for row in rows]
    assert not any(str(Path.cwd()).encode() in data for data in members_of(archive).values())
    assert "cannot be replayed" in swarmlens.check(archive)
    assert swarmlens.import_archive(archive, "copy").trials == 2
    assert messages("copy")[:-1] == rows[:-1]

    for attempt in (lambda: swarmlens.patch("logs", "7", "drop agent=0"), lambda: swarmlens.replay("logs")):
        with pytest.raises(InputError, match="an imported log cannot be patched or played again"):
            attempt()
    with pytest.raises(InputError, match="holds the game flag"):
        swarmlens.import_logs(EXAMPLE, simulate(agents=2, rounds=1).folder)


QUESTIONS = """
[questions]
travel = "Does it propose a way to travel?"
"""


def test_a_folder_holds_several_logs():
    Path("numbers.csv").write_text("agent,text\n1,Hello\n2,Hi")
    swarmlens.import_logs([EXAMPLE, "numbers.csv"], "logs")
    assert swarmlens.load("logs").table("logs")["messages"].to_list() == [6, 2]
    assert "from rumour.csv and numbers.csv" in swarmlens.write_report("logs").read_text()
    with pytest.raises(InputError, match="cannot be compared"):
        swarmlens.compare("logs", by="file", baseline="numbers.csv")


def test_an_archive_whose_log_refers_to_a_missing_entry_is_refused():
    swarmlens.import_logs(EXAMPLE, "logs")
    archive = swarmlens.export("logs", "logs.zip")
    Path("altered.db").write_bytes(members_of(archive)["swarmlens.db"])
    with sqlite3.connect("altered.db") as sql:
        sql.execute("UPDATE log_entries SET data = json_set(data, '$[4]', json('[9]')) WHERE entry = 2")
    with pytest.raises(InputError, match="refers to one that it does not have"):
        swarmlens.import_archive(rewritten(archive, {"swarmlens.db": Path("altered.db").read_bytes()}), "copy")


TEAM = [
    ("scout", "agent", CLOSED, []),
    ("planner", "tool call", '{"place": "the harbour"}', [0]),
    ("planner", "tool result", "The ferry runs.", [1]),
    ("planner", "agent", FERRY, [0, 1, 2]),
    ("cook", "agent", "Lunch is ready.", []),
]


@pytest.mark.parametrize("format", ["eval", "json"])
def test_a_log_that_inspect_wrote(monkeypatch, tmp_path, format):
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "inspect"))
    inspect_ai = pytest.importorskip("inspect_ai")
    from inspect_ai.agent import agent, run
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import model_graded_qa
    from inspect_ai.solver import solver
    from inspect_ai.tool import ToolDef

    async def look(place: str) -> str:
        return "The ferry runs."

    @agent
    def member():
        async def execute(state):
            tools = [ToolDef(look, description="Look.", parameters={"place": "Where."})]
            added, state.output = await get_model().generate_loop(state.messages, tools=tools)
            state.messages.extend(added)
            return state

        return execute

    @solver
    def team():
        async def solve(state, generate):
            report = await run(member(), "Report.", name="scout")
            await run(member(), f"The scout says: {report.output.completion}", name="planner")
            state.output = (await run(member(), "Report.", name="cook")).output
            return state

        return solve

    outputs = [ModelOutput.from_content("m", text) for text in (CLOSED, FERRY, "Lunch is ready.", "GRADE: C")]
    outputs.insert(1, ModelOutput.for_tool_call("m", "look", {"place": "the harbour"}, content=""))
    for output in outputs:
        output.usage = ModelUsage()  # Otherwise the mock would download a tokenizer to count.
    task = inspect_ai.Task([Sample("Go.", target="Lunch", id="trip")], solver=team(), scorer=model_graded_qa())
    model = get_model("mockllm/model", custom_outputs=outputs)
    (log,) = inspect_ai.eval(task, model=model, log_dir="written", log_format=format, display="none")
    assert log.status == "success"
    swarmlens.import_logs(log.location, "logs")
    assert picked(messages("logs"), "agent", "origin", "text", "reads") == TEAM
    assert f"The scout says: {CLOSED}" in swarmlens.show("logs", "trip", call=1)
    with pytest.raises(InputError, match="Inspect cannot read it"):
        imported(b"PK not really", "cut.eval")


def spans_of_a_team(include_content=True):
    """Run agents of Pydantic AI on a scripted model. Its spans go to memory, and are returned as OTLP JSON."""
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def look(place: str) -> str:
        return "The ferry runs."

    parts = [TextPart(CLOSED), ToolCallPart("look", {"place": "the harbour"}), TextPart(FERRY)]
    parts.append(TextPart("Lunch is ready."))
    model = FunctionModel(lambda *_: ModelResponse([parts.pop(0)]))
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def ask(name, prompt):
        member = pydantic_ai.Agent(model, name=name, instructions=f"You are the {name}.", tools=[look])
        member.instrument = pydantic_ai.InstrumentationSettings(
            tracer_provider=provider, include_content=include_content
        )
        return member.run_sync(prompt).output

    with provider.get_tracer("team").start_as_current_span("trip"):
        ask("planner", f"The scout says: {ask('scout', 'Report.')}")
        ask("cook", "Report.")
    return [MessageToDict(encode_spans([span])) for span in exporter.get_finished_spans()]


def test_spans_that_an_instrumented_framework_wrote():
    batches = spans_of_a_team()
    assert picked(imported(as_lines(batches)), "agent", "origin", "text", "reads") == TEAM
    random.Random(0).shuffle(batches)
    whole = {"resourceSpans": [resource for batch in batches * 2 for resource in batch["resourceSpans"]]}
    # Only the span of an agent's whole run has this attribute, so each call takes it from its parent.
    rows = imported(json.dumps(whole, indent=1), "spans.json", "other", agent="agent_name")
    assert picked(rows, "agent", "origin", "text", "reads") == TEAM
    with pytest.raises(InputError, match="content of messages"):
        imported(as_lines(spans_of_a_team(include_content=False)))
