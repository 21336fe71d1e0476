"""What can go wrong around a recorded program: none may give a wrong reply, a doubled payment or a stray process."""

import asyncio
import base64
import io
import itertools
import json
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from conftest import start, wait_until
from PIL import Image
from programs import COMMAND, RELAY, alarmist, events_of, patch, record, words_for, write_program
from services import pack
from standin import failure

import swarmlens
from swarmlens import InputError, Stopped, Unconfirmed
from swarmlens.programs.models import LARGEST_OUTPUTS
from swarmlens.programs.program import Program

KEY = "sk-real-0123456789abcdefghij"


@pytest.fixture
def outside(tmp_path_factory, monkeypatch):
    """A file outside the program's folder, through which it and the test can signal."""
    path = tmp_path_factory.mktemp("outside") / "signal"
    monkeypatch.setenv("OUTSIDE", str(path))
    return path


def never_the_same(services):
    numbers = itertools.count()
    services.script(lambda chat: words_for(str(next(numbers))))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_calls_are_known_again_in_whatever_order_they_arrive(services, monkeypatch):
    never_the_same(services)
    write_program("""
        questions = [("You are Ann.", "North?"), ("You are Ann.", "South?"), ("You are Bob.", "West?")]
        said = {question: ask(*question) for question in questions[:: int(os.environ["ORDER"])]}
        ask("You are the chief.", " | ".join(said[question] for question in questions))
    """)
    monkeypatch.setenv("ORDER", "1")
    results = record(services)
    north, south, west, _ = (event.output["text"] for event in events_of(results.trials["trial"][0]))
    monkeypatch.setenv("ORDER", "-1")
    assert swarmlens.replay("study", command=COMMAND) == 1
    patched = patch(services, results, "drop agent=0 step=0")
    assert (services.billed, services.chats[-1].question.text) == (5, f" | {south} | {west}")
    assert (patched.divergence.entry, events_of(patched.trial)[0].output["text"]) == (3, north)
    # A later seed keeps the agents' numbers, although Bob now speaks first.
    assert "agent 1 (You are Bob.)" in swarmlens.show("study", record(services, seeds="0-1").trials["trial"][1])


def test_agents_with_one_prompt_get_separate_answers(services):
    never_the_same(services)
    write_program("""
        said = together(*[lambda: ask("You vote.", "Well?")] * 6)
        said += [ask("You vote.", "Well?", **{"X-SwarmLens-Agent": "eve"})]
        said += [ask("You vote.", "Well?", path="/v1/agents/max/chat/completions")]
        print(json.dumps({"distinct": len(set(said)) == 8}))
    """)
    results = record(services, seeds="0-1", jobs=2)
    assert (results.trials["distinct"].to_list(), services.billed) == ([1, 1], 16)
    assert {event.speaker for event in events_of(results.trials["trial"][0])} == {
        "agent 0 (You vote.)",
        "agent 1 (eve)",
        "agent 2 (max)",
    }
    assert swarmlens.replay("study", command=COMMAND) == 2


def test_a_dropped_connection_and_the_programs_own_retry_are_paid_once(services, outside):
    never_the_same(services)

    async def hold_the_first_reply():
        outside.touch()
        await wait_for_file(outside.with_suffix(".closed"))

    services.before_reply = hold_the_first_reply
    write_program("""
        connection = send(request("You are the scout.", "Look."))
        while not os.path.exists(os.environ["OUTSIDE"]):
            time.sleep(0.005)
        connection.close()
        open(os.environ["OUTSIDE"] + ".closed", "w").close()
        second = ask("You are the scout.", "Look.")
        retried = ask("You are the scout.", "Look.", **{"x-stainless-retry-count": "1"})
        print(json.dumps({"same": second == retried, "fresh": second != ask("You are the scout.", "Look.")}))
    """)
    (row,) = record(services).trials.to_dicts()
    assert (row["same"], row["fresh"], row["calls"], services.billed) == (1, 1, 2, 2)


async def wait_for_file(path):
    while not path.exists():
        await asyncio.sleep(0.005)


START_CHILDREN = """
    import subprocess
    def daemon(**options):
        command = ["/bin/sh", "-c", "/bin/sleep 600 >/dev/null & echo $!"]
        return int(subprocess.check_output(command, start_new_session=True, **options))
    def start_children(with_no_mark=sys.platform == "linux"):
        pids = [subprocess.Popen(["sleep", "600"], start_new_session=own).pid for own in (False, True)]
        pids += [daemon(), subprocess.Popen(["/bin/sleep", "600"], env={}).pid]
        pids += [daemon(env={})] if with_no_mark else []
        with open(os.environ["OUTSIDE"], "a") as file:
            print(os.getpid(), *pids, os.getcwd(), file=file)
"""
"""Children that stay in the program's group, leave its session, lose their parent, and drop its environment."""


def leftovers(outside):
    """Return the processes and the folders that `start_children` has noted, and that are still there."""
    runs = [line.split() for line in outside.read_text().splitlines()]
    assert runs
    return [pid for run in runs for pid in run[:-1] if not is_gone(int(pid))] + [
        run[-1] for run in runs if Path(run[-1]).exists()
    ]


def test_no_process_outlives_a_run_however_it_ends(services, outside):
    services.script(alarmist)
    write_program(f"""{START_CHILDREN}
    ask("You are the scout.", "Look.")
    start_children()
    [lambda: 1 / 0, lambda: None, lambda: os.killpg(0, 15), lambda: time.sleep(600)][SEED]()
    """)
    crashed = record(services, seeds="0-2")
    assert "ZeroDivisionError" in swarmlens.show("study", crashed.trials["trial"][0])
    trials = record(services, seeds="0-3", timeout=3).trials
    endings = [(0, "exit status 1"), (1, "exit status 0"), (0, "signal 15"), (0, "hung")]
    assert (trials.select("passed", "ending").rows(), leftovers(outside)) == (endings, [])


def test_the_end_of_a_run_spares_the_processes_of_others(services, outside):
    """Seed 1 outlasts seed 0, and the test has a process of its own that starts while both are running."""
    ours = []

    def answer(chat):
        ours.append(subprocess.Popen(["sleep", "600"], start_new_session=True))
        return alarmist(chat)

    services.script(answer)
    write_program(f"""{START_CHILDREN}
    mine, started = daemon(), os.environ["OUTSIDE"] + "-started"
    ask("You are the scout.", "Look.")
    if SEED == 0:
        while not os.path.exists(started):
            time.sleep(0.01)
        start_children()
    else:
        open(started, "w").close()
        noted = lambda: os.path.exists(os.environ["OUTSIDE"]) and open(os.environ["OUTSIDE"]).read().split()
        while not noted() or os.path.exists(noted()[-1]):
            time.sleep(0.01)
        os.kill(mine, 0)
    """)
    try:
        assert record(services, seeds="0-1", jobs=2).trials["passed"].to_list() == [1, 1]
        assert ([process.poll() for process in ours], leftovers(outside)) == ([None, None], [])
    finally:
        for process in ours:
            process.kill()
            process.wait()


def test_a_run_whose_supervisor_is_killed_is_unfinished_and_leaves_no_process(services, outside):
    services.script(alarmist)
    write_program(f"""{START_CHILDREN}
    ask("You are the scout.", "Look.")
    if not os.path.exists(os.environ["OUTSIDE"]):
        start_children(with_no_mark=False)
        os.kill(os.getppid(), 9)
        time.sleep(600)
    """)
    with pytest.raises(Stopped, match="supervised the program ended with signal 9"):
        record(services)
    assert leftovers(outside) == []
    assert (record(services).trials["passed"].to_list(), services.billed) == ([1], 1)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_recording_takes_its_program_along_and_continues(services, outside, ending):
    services.script(alarmist)
    write_program(f"""{START_CHILDREN}
    found = ask("You are the scout.", "Look.")
    if not os.path.exists(os.environ["OUTSIDE"]):
        start_children()
        time.sleep(600)
    ask("You are the chief.", found)
    """)
    with start(
        ["record", "--base-url", services.base("openai"), "--seeds", 0, "--out", "study", "--", *COMMAND]
    ) as run:
        wait_until(lambda: outside.exists() and outside.read_text())
        run.send_signal(ending)
        run.communicate()
    wait_until(lambda: not leftovers(outside))
    assert (record(services).trials["passed"].to_list(), services.billed) == ([1], 2)


@pytest.mark.parametrize(
    ("word", "cure"),
    [
        ("team.py", "as in -- python team.py"),
        (f"python team.py --key {KEY}", r"^'python \.\.\.' cannot be started.* without quotes"),
        (f"python -c {'x' * 300}", "without quotes"),
        (f"OPENAI_API_KEY={KEY}", r"^'OPENAI_API_KEY=\.\.\.' cannot be started.* before swarmlens"),
        (f"OPENAI_API_KEY={KEY} python team.py", r"^'OPENAI_API_KEY=\.\.\.' cannot be started"),
        (KEY, r"^'\[key removed\]' cannot be started"),
        ("no-such-program", "on the PATH"),
    ],
)
def test_a_command_that_cannot_be_started_is_told_its_cure(services, word, cure):
    write_program(RELAY)
    with pytest.raises(InputError, match=cure):
        record(services, [word])


def test_a_key_in_the_command_is_neither_stored_nor_quoted_when_the_program_prints_it(services):
    services.script(alarmist)
    command = [*COMMAND, "--search-key", KEY]
    write_program('sys.exit(f"unrecognized arguments: {sys.argv[1:]}")')
    with pytest.raises(InputError, match=r"--search-key', '\[key removed\]"):
        record(services, command)
    write_program('ask("A", "B"); print(json.dumps({"arguments": str(sys.argv)})); sys.exit(str(sys.argv))')
    # The check still reads what the program really printed.
    assert record(services, command, check=f"grep -e {KEY}").trials["passed"].to_list() == [1]
    results = swarmlens.load("study")
    assert KEY not in results.record(results.trials["trial"][0]).model_dump_json() + results.text("trials", "csv")


def judged(services, code, arguments, **options):
    """Record a program whose judge says yes if the output that it reads holds Canberra."""

    def model(chat):
        printed = chat.question.text.partition("What the program printed")[2]
        return json.dumps({"reason": "So.", "yes": "Canberra" in printed}) if printed else "I am not telling."

    services.script(model)
    write_program(f'ask("A", "B"); {code}')
    return record(services, [*COMMAND, *arguments], judge="Is it right?", **options)


def test_an_ordinary_value_that_is_named_like_a_key_changes_no_result(services, monkeypatch):
    monkeypatch.setenv("ANSWER_KEY", "Canberra")
    monkeypatch.setenv("SEARCH_TOKEN", hidden := "9f86d081884c7d659a2feaa0")
    code = 'print(sys.argv, os.environ["SEARCH_TOKEN"], json.dumps({"accuracy": 0.25, "guess": 31415926}))'
    arguments = [
        "--answer-key",
        "Canberra",
        "--metric-key",
        "accuracy",
        "--secret",
        "31415926",
        "--api-key",
        "letmein!",
    ]
    options = {"ranges": {"guess": (0, 10**8)}, "check": 'grep -q "$ANSWER_KEY"'}
    results = judged(services, code, arguments, **options)
    assert results.trials.select("passed", "accuracy", "guess").rows() == [(1, 0.25, 31415926)]
    kept = json.dumps(services.requests) + results.record("0").model_dump_json() + results.text("trials", "csv")
    assert ("letmein" in kept, hidden in kept) == (False, False)
    # Another key is the same program, and another ordinary value is not.
    assert len(judged(services, code, [*arguments[:-1], "another!"], **options).summary) == 1
    assert len(judged(services, code, [*arguments[:5], "27182818", *arguments[6:]], **options).summary) == 2


def test_a_value_that_may_be_a_key_is_neither_shown_to_the_judge_nor_hidden_from_it(services):
    with pytest.raises(InputError, match="printed the value of --password, which may be a key"):
        judged(services, "print(sys.argv)", ["--password", "Canberra"])
    assert "Canberra" not in json.dumps(services.requests)


@pytest.mark.parametrize(
    ("arguments", "value", "check"),
    [
        (["--api-key", "{tok}"], "hunter", None),
        (["--search-key={tok}"], "Fake-Key-123", None),
        (["{tok}"], KEY, None),
        (["https://me:{tok}@host"], "swordfish", None),
        ([], "swordfish", "verify --password {tok}"),
    ],
)
def test_a_key_cannot_be_filled_into_the_command(services, arguments, value, check):
    write_program(RELAY)
    with pytest.raises(InputError, match=r"value of tok looks like a key.*environment variable") as refusal:
        record(services, [*COMMAND, *arguments], settings={"tok": value}, check=check)
    assert (value in str(refusal.value), Path("study").exists()) == (False, False)


def test_an_ordinary_value_can_be_filled_in_beside_a_key():
    program = Program(["team", "--api-key", KEY, "--answer-key", "{answer}", "--rounds", "{n}"], Path())
    for answer in ("Canberra", "New South Wales", "f1_score", 31415926):
        program.check_no_key_in({"answer": answer, "n": 1})


def test_the_program_never_has_the_key_and_needs_the_token(services, monkeypatch):
    services.script(alarmist)
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, f"{KEY}-{name}")
    monkeypatch.setenv("A_COPY", f"Bearer {KEY}-OPENAI_API_KEY")
    write_program("""
        ask("You are the scout.", json.dumps(dict(os.environ)))
        refused = [post(request("A", "B"), key=key)[0] for key in ("", "sk-other", os.environ["OPENAI_API_KEY"] + "x")]
        broken = [post(body)[0] for body in ([], {"model": "m"}, {"model": 1, "messages": [{"role": "user"}]})]
        print(json.dumps({"refused": refused == [401] * 3 and broken == [400] * 3}))
    """)
    results = record(services)
    assert results.trials["refused"].to_list() == [1]
    assert "a request was refused, because its body" in results.text()
    seen = json.loads(services.chats[0].question.text)
    assert (len(services.requests), seen["GEMINI_API_KEY"], seen["SWARMLENS_SEED"]) == (1, "", "0")
    assert "127.0.0.1" in seen["NO_PROXY"] or seen["NO_PROXY"] == "*"
    assert services.headers[0]["Authorization"] == f"Bearer {KEY}-OPENAI_API_KEY"
    assert not any(KEY.encode() in path.read_bytes() for path in Path("study").iterdir() if path.is_file())


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("pass", "its code or a .env file fixes the address"),
        ("import no_such_module", "exit status 1 before any call.*no_such_module"),
        ("post(request('A', 'B'), key='from-a-file')", "its key is not the one"),
        ("ask('A', 'B'); ask('A', 'B', path='/v1/audio/speech')", "/v1/audio/speech is none of"),
    ],
)
def test_a_program_that_the_proxy_could_not_serve_is_not_scored(services, code, problem):
    write_program(code)
    with pytest.raises(InputError, match=problem):
        record(services)
    assert swarmlens.load("study").summary.is_empty()


def test_the_cap_holds_against_concurrent_agents_and_leaves_the_run_unfinished(services):
    never_the_same(services)
    write_program("together(*[lambda n=n: ask('You vote.', f'On {n}?') for n in range(12)])")
    with pytest.raises(Stopped, match="cap"):
        record(services, price="1000,1000", max_cost=3)
    results = swarmlens.load("study")
    assert results.trials["status"].to_list() == ["unfinished"]
    assert 0 < results.table("spending")["dollars"].sum() == pytest.approx(0.45 * services.billed)
    assert 0.45 * services.billed <= 3
    assert (record(services, price="1000,1000", max_cost=30).trials["passed"].to_list(), services.billed) == ([1], 12)


def test_a_cap_needs_a_bound_on_each_call_and_adds_nothing_to_it(services):
    write_program("""
        body = request("A", "B", **json.loads(sys.argv[1]))
        post({name: value for name, value in body.items() if value is not None})
    """)
    services.respond = lambda route, body: pack(route, "Yes.")
    uncapped, searching = [*COMMAND, '{"max_tokens": null}'], [*COMMAND, '{"tools": [{"type": "web_search"}]}']
    with pytest.raises(Unconfirmed):
        record(services, uncapped, price="1,1")
    with pytest.raises(InputError, match="needs the price of openai:m"):
        record(services, uncapped, max_cost=1)
    with pytest.raises(InputError, match="--max-output"):
        record(services, uncapped, price="1,1", max_cost=1)
    with pytest.raises(Stopped, match=r"could cost \$2\.00"):
        record(services, uncapped, price="1,1", max_cost=1, max_output=2_000_000)
    with pytest.raises(InputError, match="'web_search', which is charged apart"):
        record(services, searching, price="1,1", max_cost=1)
    assert not services.requests
    record(services, uncapped, price="1,1", max_cost=1, max_output=1_000)
    assert services.requests[0].keys() == {"model", "messages"}


def test_the_largest_outputs_are_those_that_inspect_lists(services):
    from inspect_ai.model import get_model_info

    assert {name: get_model_info(f"openai/{name}").output_tokens for name in LARGEST_OUTPUTS} == LARGEST_OUTPUTS
    write_program("""post({"model": "gpt-4.1-2025-04-14", "messages": [{"role": "user", "content": "Hello."}]})""")
    with pytest.raises(Stopped, match=r"could cost \$32\.77"):
        record(services, price="0,1000", max_cost=1)


@pytest.mark.usefixtures("impatient")
def test_a_failing_service_leaves_the_run_unfinished(services):
    write_program(RELAY)
    services.respond = lambda route, body: failure(503, "Down.")
    with pytest.raises(Stopped, match="not answering"):
        record(services)
    services.script(alarmist)
    services.faults = 0.3
    assert record(services, seeds="0-2").trials["alarmed"].to_list() == [1, 1, 1]
    assert services.injected


def test_a_rejected_request_reaches_the_program_and_replays(services):
    def respond(route, body):
        return failure(400, "Too long.") if "huge" in json.dumps(body) else pack(route, "Fine.")

    services.respond = respond
    write_program("""
        ask("A", "small")
        status, body = post(request("A", "huge"))
        print(json.dumps({"told": status == 400 and "Too long" in body["error"]["message"]}))
    """)
    (row,) = record(services).trials.to_dicts()
    assert (row["told"], row["refused_replies"], row["answered_replies"]) == (1, 1, 1)
    assert swarmlens.replay("study", command=COMMAND) == 1


def test_pictures_and_embeddings_are_recorded(server):
    async def embed(request):
        usage = {"prompt_tokens": 3, "total_tokens": 3}
        return web.json_response({"object": "list", "model": "e", "data": [{"embedding": [0.5]}], "usage": usage})

    class Embedding(type(server)):
        def application(self):
            app = super().application()
            app.router.add_post("/v1/embeddings", embed)
            return app

    Image.new("RGB", (2, 2), "red").save(png := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    write_program(f"""
        picture = {{"type": "image_url", "image_url": {{"url": "{url}"}}}}
        ask("You look.", [picture, {{"type": "text", "text": "Well?"}}])
        _, embedded = post({{"model": "e", "input": ["a"]}}, "/v1/embeddings")
        print(json.dumps({{"x": embedded["data"][0]["embedding"][0]}}))
    """)
    with Embedding(reply=lambda body: "It is red.") as service:
        results = swarmlens.record(COMMAND, base_url=service.url, seeds=0, out="study", report=False, progress=False)
    assert service.requests[0]["messages"][1]["content"][0]["image_url"]["url"] == url
    assert results.trials.select("x", "calls", "models").rows() == [(0.5, 2, "openai:e, openai:m")]
    assert swarmlens.replay("study", command=COMMAND) == 1
    swarmlens.show("study", results.trials["trial"][0], images="pictures")
    assert [Image.open(path).getpixel((0, 0)) for path in Path("pictures").iterdir()] == [(255, 0, 0)]


def test_words_behind_a_stored_response_are_read_and_out_of_reach(services):
    numbers = itertools.count()
    services.respond = lambda route, body: pack(route, words_for(str(n := next(numbers)))) | {"id": f"resp_{n}"}
    write_program("""
        _, first = post({"model": "m", "instructions": "You scout.", "input": "Look."}, "/v1/responses")
        second = {"model": "m", "instructions": "You lead.", "input": "So?", "previous_response_id": first["id"]}
        post(second, "/v1/responses")
    """)
    results = record(services)
    assert events_of(results.trials["trial"][0])[1].reads == [0]
    assert "through previous_response_id" in patch(services, results, "drop message=0").unapplied[0]


def test_a_copy_leaves_out_studies_environments_and_what_git_ignores(services, monkeypatch):
    services.script(alarmist)
    write_program('ask("You list.", json.dumps({name: os.path.islink(name) for name in os.listdir()}))')
    subprocess.run(["git", "init", "-q"], check=True)
    Path(".gitignore").write_text("*.log\nenv/\n")
    Path("env").mkdir()
    for name in ("env/pyvenv.cfg", "old.log", "data.txt"):
        Path(name).touch()
    record(services, out="earlier")
    record(services)
    listed = json.loads(services.chats[-1].question.text)
    assert listed == {".gitignore": False, "data.txt": False, "team.py": False, "env": True}
    monkeypatch.setattr("swarmlens.programs.workspace.MAX_BYTES", 100)
    with pytest.raises(InputError, match="have git ignore the rest"):
        record(services)
