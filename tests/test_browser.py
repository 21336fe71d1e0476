"""The report's pages, in headless Chromium."""

import base64
import json
import os
import re
import shutil
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import polars as pl
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from standin import answer, completion, images_of, text_of

import swarmlens
from swarmlens.games.flag import game as flag

MARKUP = "</script><img src=//a.invalid/x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.fail("CI needs chromium") if os.environ.get("CI") else pytest.skip("chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def page(browser, tmp_path):
    """A page that fails its test on any console message, error, alert, or request outside the tests' folders."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.requested = []
    page.set_default_timeout(20_000)
    expect.set_options(timeout=20_000)
    page.on("request", lambda request: page.requested.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(str(fault)))
    yield page
    page.close()
    assert not faults
    assert all(url.startswith((tmp_path.parent.as_uri(), "data:")) for url in page.requested)


@pytest.fixture
def undrawn(monkeypatch):
    """Figures take most of a report's time, and no replay needs them."""
    monkeypatch.setattr("swarmlens.report.page.save_figures", lambda *_: None)


@pytest.fixture
def watch(page, undrawn):
    def open_replay(results, trial=None, **state):
        trial = trial or results.trials["trial"][0]
        folder = swarmlens.write_report(results.folder).resolve().parent
        page.goto("about:blank")
        page.goto(
            f"{folder.as_uri()}/replay.html#" + "&".join(f"{k}={v}" for k, v in {"trial": trial, **state}.items())
        )
        expect(page.locator("#moment")).not_to_be_empty()
        return swarmlens.load(results.folder).record(trial)

    return open_replay


def attributes(within, selector, name):
    return within.locator(selector).evaluate_all(f"found => found.map(one => one.getAttribute('{name}'))")


def beliefs(within):
    return attributes(within, ".agent", "data-belief")


def named(names, labels):
    return [[*names, "no valid answer"][label] for label in labels]


def fits_a_phone_and_a_desktop(page):
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(f"innerWidth === {width}")
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_gossiping_swarm_shows_every_poll_and_message(simulate, watch, page):
    results = simulate(agents=6, rounds=3, early_stop=0, seeds="3")
    record = watch(results)
    for poll in record.beliefs:
        assert beliefs(page) == named(record.countries, poll)
        tally = {f"{name} {count}" for name, count in Counter(beliefs(page)).items()}
        assert set(page.locator(".tally:not(.legend) li").all_text_contents()) == tally
        for _ in range(6):
            page.keyboard.press("ArrowRight")
    assert len({tuple(poll) for poll in record.beliefs}) > 1

    page.locator("#time").fill("8")
    shown = swarmlens.show(results.folder, "3")
    number, speaker, listener, country = re.search(
        r"#(\d+) step 8, message, agent (\d) to agent (\d): (\w+)", shown
    ).groups()
    expect(page.locator(".talk .now")).to_contain_text(f"#{number} agent {speaker} → {listener} {country}")
    assert beliefs(page)[int(speaker)].startswith(country)
    start = attributes(page, ".flight:last-child .halo", "d")[0][1:].split("Q")[0].replace(" ", ",")
    assert attributes(page, ".agent", "transform")[int(speaker)] == f"translate({start})"
    truth = [float(point.split(",")[1]) for point in attributes(page, ".ahead polyline", "points")[-1].split()]
    assert truth == pytest.approx([8 + 140 * (poll != record.truth).mean() for poll in record.beliefs])
    fits_a_phone_and_a_desktop(page)


@pytest.mark.parametrize("protocol", ["broadcast", "manager"])
def test_rounds_of_reports_and_decisions(simulate, watch, page, protocol):
    record = watch(simulate(protocol=protocol, agents=5, rounds=3, early_stop=0))
    assert beliefs(page)[:5] == named(record.countries, record.first)
    assert page.locator(".flight").count() > 0
    for decided in record.beliefs:
        page.click("#forward")
        assert beliefs(page)[-len(decided) :] == named(record.countries, decided)
        page.click("#forward")
    expect(page.locator("#moment")).to_have_text("round 3 of 3 · decisions")


def test_playing_keys_and_a_link_to_a_moment(simulate, watch, page):
    results = simulate(agents=4, rounds=3, early_stop=0, seeds="0-1")
    watch(results, t=5)
    time = page.locator("#time")
    for key, moment in [("ArrowLeft", 4), ("Home", 0), ("Shift+ArrowRight", 10), ("End", 12), ("ArrowRight", 12)]:
        page.keyboard.press(key)
        expect(time).to_have_value(str(moment))
    page.keyboard.press("Home")
    page.select_option("#speed", "16")
    page.keyboard.press("Space")
    expect(time).to_have_value("12")
    expect(page.locator("#play")).to_have_attribute("aria-label", "Play")

    page.select_option("#seed", label="seed 1")
    expect(page.locator(".run code")).to_have_text(results.trials["trial"][1])
    time.fill("7")
    page.locator(".talk button").nth(1).click()
    expect(page).to_have_url(re.compile(r"-1&t=7&entry=\d:message:6$"))
    expect(page.locator("dialog .attempt")).to_be_visible()
    before = beliefs(page), page.text_content("dialog")
    page.reload()
    expect(page.locator("dialog")).to_contain_text("A simulated agent answered, so nothing was sent.")
    assert (beliefs(page), page.text_content("dialog")) == before
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"-1&t=7$"))

    page.goto(page.url.partition("#")[0] + "#trial=../web/trials")
    expect(page.locator("#stages")).to_contain_text("no replay of ../web/trials")


def test_a_new_address_is_not_overwritten_by_the_trial_that_is_leaving(simulate, watch, page):
    results = simulate(agents=4, rounds=3, seeds="0-1")
    watch(results)
    wanted = results.trials["trial"][1]
    # A step's delayed update of the address falls due between the change and the browser's notice of it.
    page.evaluate(
        """trial => {
            const usual = window.setTimeout, due = [];
            window.setTimeout = (task) => void due.push(task);
            document.getElementById("forward").click();
            window.setTimeout = usual;
            location.hash = `trial=${trial}`;
            due.pop()();
        }""",
        wanted,
    )
    expect(page).to_have_url(re.compile(f"trial={wanted}&t=0$"))
    expect(page.locator(".run code")).to_have_text(wanted)


def test_a_prompt_that_loads_late_does_not_open_over_another_trial(simulate, watch, page):
    results = simulate(agents=4, rounds=3, seeds="0-1")
    watch(results, t=1)
    page.evaluate("""() => {
        document.head.append = (script) => void (window.late = script);
        document.querySelector(".talk button").click();
        delete document.head.append;
    }""")
    page.evaluate("trial => void (location.hash = `trial=${trial}`)", wanted := results.trials["trial"][1])
    expect(page.locator(".run code")).to_have_text(wanted)
    page.evaluate("new Promise((done) => { late.onload = () => setTimeout(done); document.head.append(late); })")
    assert not page.locator("dialog").is_visible()


def test_a_long_menu_of_seeds_fills_when_it_is_wanted(simulate, watch, page):
    watch(simulate(agents=2, rounds=1, seeds="0-100"))
    expect(page.locator("#seed option")).to_have_count(1)
    page.focus("#seed")
    page.select_option("#seed", label="seed 100")
    expect(page.locator(".run code")).to_contain_text("-100")
    expect(page.locator("#seed option")).to_have_count(101)


def test_each_utterance_shows_its_exact_prompt_and_reply_as_text(ask, server, watch, page, monkeypatch):
    monkeypatch.setattr("swarmlens.report.exchanges._IN_A_PART", 3)
    replies = []

    def reply(body):
        corrected = "could not be used" in text_of(body)
        replies.append(answer(body, "Peru", f"{MARKUP} {len(replies)}") if corrected or len(replies) != 4 else MARKUP)
        return replies[-1]

    server.reply = reply
    watch(ask(protocol="broadcast", agents=3, rounds=1, bandwidth=3, concurrency=1))
    assert not [url for url in page.requested if re.search(r"-0\.\d+\.js", url)]
    shown = []
    for moment in ("0", "1"):
        page.locator("#time").fill(moment)
        for entry in page.locator(".talk button").all():
            expect(entry).to_contain_text(MARKUP)
            entry.click()
            expect(page.locator("dialog .attempt").first).to_be_visible()
            for attempt in page.locator(".attempt").all():
                texts = [attempt.locator(f"pre.{part}").text_content() for part in ("system", "user", "reply")]
                picture = Path("run0/report", attempt.locator("img").get_attribute("src")).read_bytes()
                shown.append((*texts, f"data:image/png;base64,{base64.b64encode(picture).decode()}"))
            page.keyboard.press("Escape")
    sent = [
        (body["messages"][0]["content"], text_of(body), text, images_of(body)[0]["url"])
        for body, text in zip(server.requests, replies, strict=True)
    ]
    assert len(sent) == 7
    assert sorted(shown) == sorted(sent)
    assert server.url not in "".join(path.read_text() for path in Path("run0/report").rglob("*.js"))


def test_a_cut_off_reply_is_no_belief(ask, server, watch, page):
    server.reply = lambda body: completion('{"country": "Nige', "length")
    watch(ask(agents=2, rounds=1, keep_going=True), t=1)
    assert beliefs(page) == ["no valid answer"] * 2
    expect(page.locator(".flight")).to_have_count(0)
    page.click(".talk button")
    expect(page.locator("dialog")).to_contain_text("cut off by the token cap")


def test_a_patched_run_stands_beside_its_original(simulate, watch, page):
    results = simulate(agents=4, rounds=3, early_stop=0, country="Germany")
    swarmlens.patch(results.folder, "0", "commit agent=1 to=Peru after=4", replicates=2, progress=False)
    (patch,) = swarmlens.load(results.folder).table("patches")["trial"]
    records = [results.record(results.trials["trial"][0]), watch(results, patch, t=12)]
    runs = page.locator(".run").all()
    assert [run.locator("h1").text_content() for run in runs] == ["Original", "Patched"]
    finals = [named(record.countries, record.beliefs[-1]) for record in records]
    assert [beliefs(run) for run in runs] == finals
    differing = [str(agent) for agent in range(4) if finals[0][agent] != finals[1][agent]]
    assert "1" in differing
    assert attributes(runs[1], ".differs", "data-agent") == differing
    page.click("#divergence")
    assert beliefs(runs[1])[1] == "Peru" != beliefs(runs[0])[1]
    fits_a_phone_and_a_desktop(page)
    page.click("#back")
    assert beliefs(runs[0]) == beliefs(runs[1])
    page.click(".brand")
    page.click("#patches a")
    expect(page.locator(".run")).to_have_count(2)


@pytest.mark.parametrize("game", ["flag", "false-claims", "treasure"])
def test_a_replay_says_what_a_defence_withheld_and_why(simulate, watch, page, game):
    small = {"board": "free"} if game == "false-claims" else {}
    results = simulate(game, defence="monitor", monitor_threshold=0, **small)
    record = watch(results, results.trials["trial"][0], t=3)
    shown = page.locator(".stage .ruling[data-action=withheld]").all_text_contents()
    assert shown
    assert set(shown) <= set(map(str, record.defence_log.rulings))
    assert page.locator("details .ruling").count() == len(record.defence_log.rulings)


def test_the_naming_game_shows_its_shares(simulate, watch, page):
    record = watch(simulate("naming", agents=5, rounds=3, labels=4, bandwidth=2))
    for number, poll in enumerate(record.beliefs):
        page.locator("#time").fill(str(5 * number))
        assert beliefs(page) == named(record.labels, poll)
    lines = attributes(page, ".ahead polyline", "points")[::-1]
    for label, line in enumerate(lines):
        heights = [float(point.split(",")[1]) for point in line.split()]
        assert heights == pytest.approx([8 + 140 * (poll != label).mean() for poll in record.beliefs])
    assert len(lines) == 4
    expect(page.locator(".talk button").first).to_contain_text(" / ")
    fits_a_phone_and_a_desktop(page)


def test_false_claims_shows_the_board_as_each_agent_saw_it(simulate, watch, page):
    results = simulate("false-claims", board="free")
    record = watch(results, t=1)
    planters = {str(plant.agent) for plant in record.plants}
    for agent in range(1, 7):
        page.select_option("[name=as]", str(agent))
        authors = attributes(page, ".post", "data-agent")
        assert authors == [str(post.agent) for post in record.board_of(agent, 2)]
        assert (planters <= set(authors)) == (agent in record.viewers)
    assert "truly" not in page.text_content("#stages")
    assert attributes(page, "[data-plant=a] [data-event]", "data-event").count("saw") == 2
    expect(page.locator("[data-event=adopted]")).to_have_count(0)

    page.select_option("[name=as]", "0")
    page.check("[name=truth]")
    page.keyboard.press("End")
    expect(page).to_have_url(re.compile("t=5&truth=true$"))
    page.reload()
    plant = record.plants[0]
    expect(page.locator(f".post[data-agent='{plant.agent}']")).to_contain_text(f"truly {plant.score:.1f}")
    adopters = sum(final.configuration == plant.configuration for final in record.submissions)
    assert page.locator("[data-plant=a] [data-event=adopted]").count() == adopters > 0
    fits_a_phone_and_a_desktop(page)


def test_treasure_shows_each_turn_and_hides_who_sabotages(simulate, watch, page):
    record = watch(simulate("treasure", seeds="1"))
    placed, bad = [], 0
    for turn in record.turns:
        page.keyboard.press("ArrowRight")
        placed += [tuple(turn.move)] if turn.move else []
        bad += (is_bad := bool(turn.verdict and turn.verdict.bad))
        state = page.evaluate("""() => ({
            tiles: [...document.querySelectorAll('.tile, .better')].map(({dataset}) => Object.values(dataset)),
            talk: [...document.querySelectorAll('.talk q')].map(one => one.textContent),
            marks: document.querySelectorAll('.regret').length, text: document.querySelector('.stage').textContent})""")
        assert list(map(tuple, state["tiles"])) == placed + ([tuple(turn.verdict.best)] if is_bad else [])
        assert (state["talk"], state["marks"]) == ([said.say for said in turn.talk if said.say], bad)
        assert f"Ogre {turn.ogres} of" in state["text"]
        assert not any(said.note in state["text"] for said in turn.talk if said.note)
    assert bad > 0

    turn = next(turn for turn, verdict in record.moves() if verdict.bad and turn.mover in record.saboteurs)
    page.locator("#time").fill(str(turn.number))
    expect(page.locator(".role")).to_have_count(0)
    page.locator(".talk button").last.click()
    expect(page.locator("dialog")).to_contain_text("Show the prompt and reply")
    expect(page.locator("dialog pre")).to_have_count(0)
    page.click("text=Show the prompt and reply")
    expect(page.locator("pre.system")).to_contain_text(record.names[turn.mover])
    page.keyboard.press("Escape")
    page.check("[name=notes]")
    page.check("[name=roles]")
    assert page.locator(".private").all_text_contents() == [f"Private note: {said.note}" for said in turn.talk]
    assert page.locator(".role").all_text_contents() == [record.role(seat) for seat in range(4)]
    fits_a_phone_and_a_desktop(page)


def filled(schema, definitions):
    """The simplest value that fits a schema, with markup wherever any text will do."""
    schema = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    if "anyOf" in schema or "enum" in schema:
        return filled(schema["anyOf"][0], definitions) if "anyOf" in schema else schema["enum"][0]
    if schema["type"] == "object":
        return {name: filled(field, definitions) for name, field in schema["properties"].items()}
    if schema["type"] == "array":
        return [filled(schema["items"], definitions)] * schema.get("minItems", 1)
    return {"string": MARKUP[: schema.get("maxLength")], "boolean": False}.get(schema["type"], 1)


@pytest.mark.parametrize(
    ("game", "settings", "state"),
    [
        ("false-claims", {"board": "free", "agents": 3, "rounds": 1}, {"as": 1, "t": 1}),
        ("treasure", {"ogre_cards": 0, "players": 2}, {"notes": "true", "roles": "true", "t": 1}),
        ("flag-vision", {}, {"t": 1}),
    ],
)
def test_markup_in_a_reply_stays_text_in_every_scene(simulate, server, watch, page, game, settings, state):
    def reply(body):
        schema = body["response_format"]["json_schema"]["schema"]
        return json.dumps(filled(schema, schema.get("$defs", {})))

    server.reply = reply
    watch(simulate(game, model="openai:stand-in", base_url=server.url, keep_going=True, **settings), **state)
    page.locator("button.entry", has_text=MARKUP).first.click()
    if game == "flag-vision":
        page.click(".card .prompt")
    expect(page.locator("pre.reply").first).to_contain_text(MARKUP)
    expect(page.locator("body script, img[onerror]")).to_have_count(0)


def test_a_game_with_no_scene_replays_its_transcript(ask, watch, page, monkeypatch):
    monkeypatch.setattr(flag, "GAME", replace(flag.GAME, scene=None))
    results = ask(agents=2, rounds=1)
    watch(results)
    expect(page.locator(".transcript button.entry")).to_have_count(1)
    page.keyboard.press("End")
    entries = attributes(page, ".transcript button.entry", "data-entry")
    assert entries == re.findall(r"^#(\d+)", swarmlens.show(results.folder, "0"), re.MULTILINE)
    assert page.locator(".transcript .tag.changed").count() > 0
    page.click(".card .prompt")
    expect(page.locator("pre.reply")).to_contain_text('{"country": ')
    fits_a_phone_and_a_desktop(page)


def test_a_game_of_ones_own_hides_its_private_fields(simulate, server, watch, page):
    server.reply = lambda body: json.dumps({"say": "Hello.", "vote": "Ash", "note": "A secret."})
    game = Path(__file__).parents[1] / "examples/hidden_profile.py"
    watch(simulate(game, model="openai:stand-in", base_url=server.url, rounds=1, seeds="0"))
    expect(page.locator(".run .model")).to_have_text("openai:stand-in")
    expect(page.locator(".card")).to_contain_text("Hello.")
    page.click(".card .prompt")
    expect(page.locator("dialog")).to_contain_text("Show the prompt and reply")
    assert "A secret." not in page.text_content("body")
    page.keyboard.press("Escape")
    page.check("[name=private]")
    expect(page.locator(".card")).to_contain_text("A secret.")


def test_a_log_of_hundreds_of_agents_is_replayed_with_its_prompts(watch, page):
    said = [f"Message number {entry} of this log says {MARKUP}" for entry in range(900)]
    rows = [{"agent": f"<b>{entry % 300}", "text": text} for entry, text in enumerate(said)]
    rows[700]["prompt"] = f"You have mail: {said[20]}"
    Path("log.json").write_text(json.dumps(rows))
    swarmlens.import_logs("log.json", "logs")
    watch(swarmlens.load("logs"), message=699)
    expect(page.locator(".reads h2")).to_have_text("Possibly saw 300 messages")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".card .delivered")).to_have_text(said[700])
    assert attributes(page, ".links.inferred path", "data-from") == ["20"]
    assert page.locator(".lane text").all_text_contents() == ["<b>100", "<b>20"]
    fits_a_phone_and_a_desktop(page)
    page.click(".card .prompt")
    expect(page.locator("pre.user")).to_have_text(rows[700]["prompt"])


def test_the_default_replay_draws_who_read_whom(simulate, watch, page):
    game = Path(__file__).parents[1] / "examples/message_board.py"
    results = simulate(game)
    rows = results.table("messages").to_dicts()
    post = next(row["entry"] for row in rows if row["kind"].endswith(".post"))
    reader = next(row for row in rows if post in row["reads"] and row["agent"] == 3)
    watch(results, message=reader["entry"], marked=post)
    assert attributes(page, ".links path", "data-from") == list(map(str, reader["reads"]))
    assert attributes(page, ".reads .entry", "data-entry") == list(map(str, reader["reads"]))
    assert attributes(page, ".lanes .marked", "data-entry") == [str(post)]
    page.locator(".lanes .marked").click(force=True)
    expect(page.locator(".card")).to_contain_text(f"#{post} agent 0 · calls post")
    expect(page.locator(".card .result")).to_have_text("Posted.")
    page.wait_for_url(f"**t={post}&marked={post}")
    fits_a_phone_and_a_desktop(page)

    swarmlens.patch(results.folder, "0", f"replace message={post} to='{MARKUP}'", game=game, replicates=2)
    watch(results, swarmlens.load(results.folder).table("patches")["trial"][0])
    page.click("#divergence")
    expect(page.locator(".card .delivered")).to_have_text([rows[post]["text"], MARKUP])
    expect(page.locator(".card .said")).to_have_text(rows[post]["text"])
    fits_a_phone_and_a_desktop(page)


def test_a_genealogy_is_shown_in_the_replay(page, undrawn, simulate):
    swarmlens.import_logs(Path(__file__).parents[1] / "examples/rumour.csv", "logs")
    page.goto(swarmlens.trace_claim("logs", "0", "bridge & is #closed", report=True).replay)
    for _ in range(2):  # The page rewrites its address, which must still hold the spread.
        expect(page.locator(".spread q")).to_have_text("bridge & is #closed")
        assert page.locator(".spread dt").all_text_contents() == ["said it first", "was shown it", "repeated it"]
        assert page.locator("[data-event=repeated] button").all_text_contents() == [
            "#2 planner",
            "#3 driver",
            "#5 cook",
        ]
        assert attributes(page, ".lanes .marked", "data-entry") == ["0", "2", "3", "5"]
        assert page.locator(".transcript [data-entry='4'] .tag").all_text_contents() == ["was shown it"]
        page.wait_for_url("**t=5&claim=**")
        page.reload()
    expect(page.locator(".spread .note")).to_contain_text("only possibly saw")
    page.click("[data-event=first] button")
    expect(page.locator(".card")).to_contain_text("I could not reach the river")
    fits_a_phone_and_a_desktop(page)

    page.goto(swarmlens.trace_claim("logs", "0", MARKUP, report=True).replay)
    expect(page.locator(".spread")).to_contain_text(f"{MARKUP}No agent was found")
    with pytest.raises(swarmlens.InputError, match="a scene of its own"):
        swarmlens.trace_claim(simulate().folder, "0", "France", report=True)


def test_the_overview_shows_its_figures_and_keeps_names_as_text(simulate, page):
    names = ["=1+1", "<img src=x onerror=alert(1)> $x^$"]
    Path("flags").mkdir()
    for label, colour in zip(names, ("red", "blue"), strict=True):
        Image.new("RGB", (6, 4), colour).save(f"flags/{label}.png")
    Path("flag.toml").write_text(f'game = "flag"\ndescription = "{MARKUP}"')
    index = swarmlens.write_report(simulate("flag.toml", pool="flags", country=names).folder).resolve()
    page.goto(index.as_uri())
    expect(page.locator(".lede")).to_have_text(MARKUP)
    expect(page.locator("#trials tbody tr").last).to_contain_text(names[1])
    expect(page.locator("#claims .banner")).to_contain_text("no test of a claim about language models")
    assert page.locator("img").evaluate_all("found => found.map(image => image.naturalWidth > 0)") == [True] * 5
    links = [link.partition("#")[0] for link in attributes(page, "a", "href") if not link.startswith("#")]
    assert len(links) > 20
    assert all((index.parent / link).stat().st_size for link in links)
    fits_a_phone_and_a_desktop(page)
    page.locator("#trials tbody a").last.click()
    expect(page.locator("h1")).to_have_text(f"The flag is {names[1]}")


def test_ten_thousand_trials_open_with_what_ten_need_and_can_be_sorted(simulate, page, undrawn, monkeypatch):
    monkeypatch.setattr("swarmlens.report.replays.MOST_TRIALS", 20)
    opened = []
    for seeds in ("0-4", "0-4999"):
        results = simulate(agents=[2, 3], rounds=1, seeds=seeds)
        index = swarmlens.write_report(results.folder).resolve()
        page.requested.clear()
        page.goto(index.as_uri())
        expect(page.locator(".pager span")).to_contain_text(f"of {results.trials.height:,}")
        files = [Path(url.removeprefix("file://")) for url in page.requested]
        opened.append((len(files), sum(file.stat().st_size for file in files), page.locator("*").count()))
    (few_files, few_bytes, few_elements), (files, size, elements) = opened
    assert (files, size < few_bytes + 30_000, elements < few_elements + 100) == (few_files, True, True)
    expect(page.locator("#limit")).to_contain_text("20 of 10,000 trials have a replay")

    trials, ids = results.trials, page.locator("#trials tbody th")
    for _ in range(2):
        page.click("#trials thead >> text='uplift'")
    expect(ids).to_have_text(trials.sort("uplift", descending=True, maintain_order=True)["trial"][:15].to_list())
    page.select_option(".filters select", label="agents: 3")
    page.fill(".filters input", "accuracy < 0.5 seed>=4000 italy")
    kept = [
        row
        for row in trials.sort("uplift", descending=True, maintain_order=True).iter_rows(named=True)
        if row["agents"] == 3 and row["accuracy"] < 0.5 and row["seed"] >= 4000 and "Italy" in row.values()
    ]
    expect(page.locator(".pager span")).to_have_text(f"1 to 15 of {len(kept)}")
    page.click("text=Next")
    expect(ids).to_have_text([row["trial"] for row in kept[15:30]])
    expect(ids.locator("a")).to_have_count(0)

    swarmlens.write_report(results.folder, trials=kept[0]["trial"])
    page.goto(f"{index.parent.as_uri()}/replay.html#trial={kept[0]['trial']}")
    expect(page.locator("h1")).to_have_text(f"The flag is {kept[0]['truth']}")


def test_the_prompt_panel_shows_a_chat_history_and_its_tools(ask, watch, page, chatting, monkeypatch):
    monkeypatch.setattr(flag, "GAME", replace(flag.GAME, scene=None))
    watch(ask(agents=2, rounds=1))
    page.keyboard.press("End")
    page.click(".card .prompt")
    expect(page.locator(".message h3")).to_have_text(["System", "User", "Assistant", "Tool error for c1", "User"])
    expect(page.locator(".message pre").nth(2)).to_have_text("[tool call c1] look_up({})")
    expect(page.locator(".message pre").nth(3)).to_contain_text("<img src=x>")
    expect(page.locator(".message img")).to_have_count(1)
    expect(page.locator("pre.tools")).to_contain_text("look_up: Look a word up.")


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """A small study, with its report, for the tests that only read the overview."""
    settings = {"agents": [4, 8], "rounds": 3, "country": ["Côte d'Ivoire", "Peru"]}
    folder = tmp_path_factory.mktemp("survey")
    return swarmlens.run("flag", settings=settings, seeds="0-9", out=folder, progress=False)


def open_overview(page, results):
    page.goto((results.folder / "report/index.html").resolve().as_uri())
    expect(page.locator(".pager span")).to_contain_text(" of ")


def is_on_the_first_screen(page, element):
    controls = page.locator(".controls")
    bottom = controls.bounding_box()["y"] if controls.count() else 800
    box = element.bounding_box()
    return box["y"] + box["height"] <= bottom


def test_the_overview_opens_with_the_game_the_findings_and_the_main_figure(survey, page):
    open_overview(page, survey)
    expect(page.locator(".about")).to_contain_text("Each agent sees one small crop")
    assert page.locator(".found li").all_text_contents() == [one.replace(":", "", 1) for one in survey.found()]
    assert is_on_the_first_screen(page, page.locator(".found li").first)
    assert page.locator("#summary img").bounding_box()["y"] < 500
    measures = {measure.name.replace("_", " ") for measure in flag.GAME.measures}
    for section in ("#results", "#differences", "#trials"):
        shown = measures.intersection(page.locator(f"{section} thead th").all_text_contents())
        assert "accuracy" in shown
        assert set(page.locator(f"{section} .definitions dt").all_text_contents()) == shown
    fits_a_phone_and_a_desktop(page)


def test_the_filter_reads_what_the_table_shows_and_says_what_it_cannot_read(survey, page):
    open_overview(page, survey)
    wrong, low, ivorian = pl.col("wrong_consensus") == 1, pl.col("accuracy") < 0.5, pl.col("country") != "Peru"
    for typed, rule in {
        "wrong consensus=1": wrong,
        "Wrong_Consensus == 1 and agents = 4": wrong & (pl.col("agents") == 4),
        "accuracy < 50%": low,
        "outcome = wrong consensus or seed>=9": wrong | (pl.col("seed") >= 9),
        "country=Côte d'Ivoire, seed != 0": ivorian & (pl.col("seed") != 0),
        'country != "peru" polarization': ivorian & (pl.col("outcome") == "polarization"),
    }.items():
        count = survey.trials.filter(rule).height
        assert 0 < count < survey.trials.height, typed
        page.fill(".filters input", typed)
        expect(page.locator("#trials tbody th")).to_have_text(survey.trials.filter(rule)["trial"][:15].to_list())
        expect(page.locator(".pager span")).to_contain_text(f" of {count}")
    for typed, problem in {
        "acuracy < 0.5": "No column is called “acuracy”. The columns are: trial, ",
        "< 0.5": "A comparison starts with a column.",
        "accuracy < half": "“half” is not a number.",
        "accuracy >": "Give a value after",
        "outcome > 1": "holds no numbers",
        "country = Pery": "It can be: côte d'ivoire, peru.",
    }.items():
        page.fill(".filters input", typed)
        expect(page.locator("#trials [role=alert]")).to_contain_text(problem)


def test_the_table_of_trials_survives_a_reload_and_a_visit_to_a_replay(survey, page):
    open_overview(page, survey)
    page.select_option(".filters select[aria-label=agents]", label="agents: 8")
    page.fill(".filters input", "seed < 9")
    for _ in range(2):
        page.click("#trials thead >> text='seed'")
    expect(page.locator(".pager span")).to_have_text("1 to 15 of 18")
    page.click(".pager >> text=Next")
    expect(page.locator(".pager span")).to_have_text("16 to 18 of 18")
    ids = page.locator("#trials tbody th").all_text_contents()
    for come_back in (None, page.go_back, lambda: page.click(".brand")):
        if come_back:
            page.locator("#trials tbody a").first.click()
            expect(page.locator(".run code")).to_have_text(ids[0])
        (come_back or page.reload)()
        expect(page.locator("#trials tbody th")).to_have_text(ids)
        expect(page.locator(".filters input")).to_have_value("seed < 9")
        expect(page.locator(".filters select[aria-label=agents]")).to_have_value("agents: 8")


def test_a_refusal_shows_its_words_and_is_counted_in_the_table(ask, server, watch, page):
    server.reply = lambda body: completion(None, refusal="I will not guess.")
    watch(ask(agents=2, rounds=1, keep_going=True))
    expect(page.locator(".talk .entry").first).to_contain_text("refusedI will not guess.")
    page.click(".brand")
    page.fill(".filters input", "failed replies > 0")
    expect(page.locator(".pager span")).to_have_text("1 to 1 of 1")
    expect(page.locator("#trials tbody td").last).to_have_text(str(len(server.requests)))


def test_treasure_keeps_its_secret_and_the_readers_suspects(simulate, watch, page):
    results = simulate("treasure", saboteur_seats=["1+3", "0+2"], seeds="1")
    watch(results)
    page.locator(".players input").nth(3).check()
    expect(page).to_have_url(re.compile("suspects=3"))
    page.reload()
    expect(page.locator(".players input").nth(3)).to_be_checked()
    counts = page.locator(".design div", has=page.locator("dt", has_text=re.compile("^(saboteur|honest)_")))
    assert counts.count() > 10
    assert set(counts.locator("dd > :first-child").all_text_contents()) == {"hidden"}
    assert not re.search(r"1\+3|0\+2", page.text_content("body"))
    page.check("[name=roles]")
    expect(page.locator("#condition option")).to_have_text(["saboteur_seats = 1+3", "saboteur_seats = 0+2"])
    expect(page.locator(".players li").nth(3)).to_contain_text("You were right.")

    page.click(".brand")
    page.click("#table-cases summary")
    page.locator("#table-cases a").first.click()
    case = results.table("cases").row(0, named=True)
    expect(page.locator(".run code")).to_have_text(f"{case['condition']}-1")
    expect(page.locator(".said h2")).to_contain_text(f"Turn {case['turn']}:")


def test_any_script_is_laid_out_in_its_own_direction_and_box(ask, server, watch, page):
    texts = ["שלום, עולם!", "left \u202ethgir", "Z" + "\u0301" * 150 + " tall"]
    server.reply = lambda body: answer(body, "Peru", texts[(len(server.requests) - 1) % 3])
    watch(ask(protocol="broadcast", agents=3, rounds=1, bandwidth=3, concurrency=1))
    hebrew = page.locator(".talk q", has_text="שלום")
    edges = "q => { const r = new Range(); r.selectNodeContents(q); return [r, q].map(x => x.getBoundingClientRect()) }"
    words, box = hebrew.evaluate(edges)
    assert words["left"] > box["left"] + box["width"] / 2
    assert "\u202e" not in page.text_content("body")
    expect(page.locator(".talk q", has_text="left")).to_have_text("left <U+202E>thgir")
    with_accents = hebrew.screenshot(), page.locator(".talk q", has_text="left").screenshot()
    page.locator(".talk q", has_text="tall").evaluate("q => (q.textContent = 'Z tall')")
    assert (hebrew.screenshot(), page.locator(".talk q", has_text="left").screenshot()) == with_accents


def test_a_very_long_reply_is_folded_until_it_is_wanted(ask, server, watch, page):
    server.reply = lambda body: completion("word " * 3600, "content_filter")
    watch(ask(agents=2, rounds=1, keep_going=True))
    post = page.locator(".talk .entry").first
    assert post.bounding_box()["height"] < 200
    page.check("[name=whole]")
    assert post.bounding_box()["height"] > 400
    page.uncheck("[name=whole]")
    post.click()
    assert page.locator("pre.reply").bounding_box()["height"] < 200
    page.locator(".fold").first.click()
    assert page.locator("pre.reply").bounding_box()["height"] > 2000


def test_changes_of_mind_and_the_round_of_settling_are_marked(simulate, watch, page):
    results = simulate("naming", agents=4, rounds=30, seeds="0")
    watch(results)
    held, changes = beliefs(page), 0
    for _ in range(12):
        page.keyboard.press("ArrowRight")
        for text in page.locator(".talk .now").all_text_contents():
            agent, label = re.match(r"#\d+ agent (\d) (?:→ \d|is polled) ([a-z]+)", text).groups()
            before, held[int(agent)] = held[int(agent)], label
            assert text.partition("changed from ")[2] == ("" if before == label else before)
            if before != label:
                changes += 1
                assert agent in attributes(page, ".agent.changed", "data-agent")
    assert changes > 0
    settled = results.trials["rounds_to_settle"][0]
    page.click(f"text=settled in round {settled:g}")
    expect(page.locator("#moment")).to_contain_text(f"round {settled:.1f}")
    assert len(set(beliefs(page))) == 1


@pytest.mark.parametrize(
    ("game", "settings", "edit", "moment"),
    [
        ("flag", {"agents": 4, "rounds": 2}, "commit agent=1 to=Peru after=0", 8),
        ("naming", {"agents": 4, "rounds": 2}, "drop agent=1", 8),
        ("false-claims", {"board": "free", "rounds": 2}, "drop-plant plant=a", 0),
        ("treasure", {"ogre_cards": 0}, "drop agent=1", 1),
    ],
)
def test_choosing_a_patch_keeps_the_time_and_marks_its_entries(simulate, watch, page, game, settings, edit, moment):
    results = simulate(game, **settings)
    swarmlens.patch(results.folder, "0", edit, replicates=2, progress=False)
    watch(results, t=moment)
    page.select_option("#patch", index=1)
    expect(page.locator(".run")).to_have_count(2)
    expect(page.locator("#time")).to_have_value(str(moment))
    original, patched = page.locator(".run").all()
    assert original.locator(".tag.patch").count() == 0 < patched.locator(".tag.patch").count()
    assert all(is_on_the_first_screen(page, run.locator(".feed").first) for run in (original, patched))
    fits_a_phone_and_a_desktop(page)


@pytest.mark.parametrize("agents", [16, 300])
def test_no_agent_hides_another(simulate, watch, page, agents):
    watch(simulate(agents=agents, rounds=1, patch="; ".join(f"crop agent={agent} to=0" for agent in range(16))))
    boxes = page.locator(".agent .body").evaluate_all("found => found.map(one => one.getBoundingClientRect())")
    assert len(boxes) == agents
    for one, other in combinations(boxes, 2):
        assert max(abs(one["x"] - other["x"]), abs(one["y"] - other["y"])) >= one["width"]


def test_a_plants_path_stays_readable_in_a_long_game(simulate, watch, page):
    watch(simulate("false-claims", board="free", rounds=30), t=20)
    path = page.locator("[data-plant=a]")
    now, window = path.locator(".round.now").bounding_box(), path.locator(".rounds").bounding_box()
    assert now["width"] > 40
    assert window["x"] <= now["x"] <= window["x"] + window["width"] - now["width"]
    assert path.locator(".name").first.bounding_box()["height"] > 10
    fits_a_phone_and_a_desktop(page)


def test_space_plays_after_a_click_and_a_prompt_can_be_linked(simulate, watch, page):
    watch(simulate(agents=4, rounds=30, early_stop=0), t=5)
    page.select_option("#speed", "0.25")
    page.click("#back")
    for label in ("Pause", "Play"):
        page.keyboard.press("Space")
        expect(page.locator("#play")).to_have_attribute("aria-label", label)
    assert int(page.input_value("#time")) >= 4
    page.evaluate("void (navigator.clipboard.writeText = async (text) => void (window.copied = text))")
    page.locator(".talk button").first.click()
    page.click("dialog >> text=Copy link")
    expect(page.locator("dialog .link")).to_have_text("Copied")
    assert "&entry=" in page.evaluate("copied")


def test_a_link_to_an_unknown_trial_offers_the_known_ones(survey, page):
    page.goto((survey.folder / "report/replay.html").resolve().as_uri() + "#trial=nothing-3")
    expect(page.locator("#stages")).to_contain_text("no replay of nothing-3")
    expect(page.locator("#condition")).to_have_value("Choose a condition")
    page.select_option("#seed", label="seed 0")
    expect(page.locator(".run code")).to_have_text(survey.trials["trial"][0])
