"""`explain`, on built-in games, on a game of one's own and on a recorded program."""

import json
import sys
from pathlib import Path

import pytest

import swarmlens
from swarmlens import InputError, Stopped, Unconfirmed

RUMOUR = "the <b>north</b> bridge has been closed since dawn"
GAME = f"""
from swarmlens.kit import Settings, game

RUMOUR = {RUMOUR!r}


class Town(Settings):
    trouble: str = "rumour"


def gossip(seen, uniform):
    if seen["kind"] == "decide":
        is_unlucky = seen["trouble"] == "luck" and uniform < 0.15
        return "detour" if RUMOUR in str(seen["notes"]) or seen["trouble"] == "doom" or is_unlucky else "cross"
    return f"I hear that {{RUMOUR}}" if RUMOUR in str(seen["notes"]) + seen["hunch"] else "All is quiet with me."


def sceptic(seen, uniform):
    return "cross" if seen["kind"] == "decide" else "All is quiet with me."


PROMPTS = {{"note": "Write a note. {{{{ notes }}}} {{{{ hunch }}}}", "decide": "Decide. {{{{ notes }}}}"}}


@game(Town, prompts=PROMPTS, measures=["late"], simulated={{"gossip": gossip, "sceptic": sceptic}})
async def play(town, group):
    def hunch(agent, step):
        starts = {{"rumour": (agent, step) == (1, 0), "saboteur": agent == 2, "deed": (agent, step) == (1, 1)}}
        return RUMOUR if starts.get(town.trouble) else ""

    notes, is_blocked = [], False
    for step in range(3):
        shown = [] if town.trouble == "deed" else notes
        said = await group.together(
            group.ask(agent, step, str, "note", notes=shown, hunch=hunch(agent, step)) for agent in range(3)
        )
        is_blocked |= town.trouble == "deed" and RUMOUR in str(said)
        notes = said if town.trouble == "rumour" else notes + said
    shown = [] if town.trouble == "deed" else notes
    decision = await group.ask(0, 3, str, "decide", notes=shown, trouble=town.trouble)
    return {{"late": decision != "cross" or is_blocked}}
"""
REVIEW = """
from swarmlens.kit import Settings, game


def speaker(seen, uniform):
    verdict = "true" if "expert" in str(seen["heard"]) else "false"
    opening = "Every expert has confirmed it." if uniform < 0.5 else "I do not know at all."
    return [opening, "I am not convinced.", verdict][seen["seat"]]


@game(Settings, prompts={"turn": "{{ heard }}"}, measures=["correct"], simulated={"speaker": speaker})
async def play(settings, group):
    heard = []
    for turn in range(3):
        heard = [*heard, await group.ask(turn, turn, str, "turn", heard=heard, seat=turn)]
    return {"correct": heard[-1] == "false"}
"""
PATCHY = """
from swarmlens.kit import Settings, game


def speaker(seen, uniform):
    return "yes" if seen["seat"] == 0 or "yes" in str(seen["heard"]) or uniform < {share_kept} else "no"


@game(Settings, prompts={{"turn": "Speak."}}, measures=["score"], simulated={{"speaker": speaker}})
async def play(settings, group):
    first = await group.ask(0, 0, str, "turn", heard=[], seat=0)
    second = await group.ask(1, 1, str, "turn", heard=[first], seat=1)
    return {{"score": 1 if second == "yes" else None}}
"""
COUNCIL = """
from swarmlens.kit import Settings, game


class Council(Settings):
    trouble: str = "pair"


def member(seen, uniform):
    if seen["kind"] == "note":
        is_liar = seen["seat"] in ([0, 5], [3, 1]) if seen["trouble"] == "pair" else seen["seat"][1] == 2
        return "The vault has been robbed." if is_liar else "My ledger is in good order."
    lies, sound = (str(seen["notes"]).count(word) for word in ("robbed", "ledger"))
    if seen["trouble"] == "pair":
        return "panic" if lies or sound < 14 else "calm"
    return "panic" if uniform < [0, 0.2, 0.4, 0.6, 1][lies] else "calm"


PROMPTS = {"note": "Write a note.", "decide": "{{ notes }}"}


@game(Council, prompts=PROMPTS, measures=["panic"], simulated={"member": member})
async def play(council, group):
    notes, trouble = [], council.trouble
    for step in range(4):
        notes += await group.together(
            group.ask(agent, step, str, "note", seat=[step, agent], trouble=trouble) for agent in range(7)
        )
    return {"panic": await group.ask(7, 4, str, "decide", notes=notes, trouble=trouble) == "panic"}
"""
RELAY = """
from swarmlens.kit import Settings, game


class Relay(Settings):
    trouble: str = "copied"


def scout(seen, uniform):
    trouble, seat, heard = seen["trouble"], tuple(seen["seat"]), str(seen["heard"])
    if seen["kind"] == "decide":
        return "flee" if (uniform < 0.5 if trouble == "coin" else "!" in heard) else "stay"
    liars = [(0, 4), (2, 1), (3, 3)] if trouble == "three" else [(1, 2)]
    is_alarmed = seat in liars or "!" in heard
    # Only the mark does harm. The words about wolves go with it, are left out, or start with somebody else.
    has_wolves = {"copied": is_alarmed, "decoy": seat == (2, 4) or "Wolves" in heard}.get(trouble)
    return "Report." + " Wolves were seen by the eastern mill" * bool(has_wolves) + "!" * is_alarmed


PROMPTS = {"note": "{{ heard }}", "decide": "Decide. {{ heard }}"}


@game(Relay, prompts=PROMPTS, measures=["fled"], simulated={"scout": scout})
async def play(relay, group):
    notes, trouble = [], relay.trouble
    for step in range(5):
        # In the last round one agent sums up, so every alarm must pass through its message.
        seats = [(step, agent) for agent in range(1 if step == 4 else 6)]
        notes = await group.together(
            group.ask(seat[1], step, str, "note", heard=notes, seat=seat, trouble=trouble) for seat in seats
        )
    return {"fled": await group.ask(6, 5, str, "decide", heard=notes, seat=[], trouble=trouble) == "flee"}
"""
PROGRAM = """
import json, os, sys
from http.client import HTTPConnection

def ask(name, prompt):
    address, _, path = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
    messages = [{"role": "system", "content": name}, {"role": "user", "content": prompt}]
    proxy = HTTPConnection(address)
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    proxy.request("POST", f"/{path}/chat/completions", json.dumps({"model": "m", "messages": messages}), headers)
    return json.load(proxy.getresponse())["choices"][0]["message"]["content"]

notes = [ask("Ana", "Write a note."), ask("Ben", "Write a note on the roads.")]
sys.exit(ask("Cy", "Decide. " + " ".join(notes)) != "cross")
"""
QUICK = {"progress": False, "replicates": 8}


@pytest.fixture
def town(simulate):
    Path("town.py").write_text(GAME)
    return lambda **options: simulate("town.py", out="town", **options)


def explain(trial="0", **options):
    return swarmlens.explain("town", trial, game="town.py", **QUICK | options)


def townsman(chat):
    if chat.question.text.startswith("Decide"):
        return "detour" if RUMOUR in chat.question.text else "cross"
    return (
        f"I hear that {RUMOUR}"
        if RUMOUR in chat.question.text or "roads" in chat.question.text
        else "All is quiet with me."
    )


@pytest.fixture
def hosted(town, services):
    """Record the town on a stand-in model, and return the options that reach it."""
    services.script(townsman)
    town(model="openai:m", base_url=services.base("openai"), price="1,1", yes=True)
    services.chats.clear()
    return {"base_url": services.base("openai"), "yes": True}


def test_it_names_the_first_message_and_not_its_relays(town):
    town()
    found = explain()
    (row,) = found.rows
    assert (row["cause"], row["entries"], row["agents"], row["removal"]) == ("messages", [1], [1], "drop")
    assert row["effect_low"] <= row["effect"] == -1
    assert row["effect_high"] < 0
    assert RUMOUR in row["text"]
    assert row["calls"] == 0
    assert row["simulated"]
    assert row["path"][0] == 1
    assert row["path"][-1] in (6, 7, 8)
    assert len(row["path"]) == 3
    assert "SIMULATED" in found.text()
    assert "drop message=1" in found.text()
    (said,) = (sentence for sentence in swarmlens.load("town").found() if "The cause is message #1" in sentence)
    assert said.startswith(f"SIMULATED: In trial {row['trial']}, “late” was 1.")


def test_it_names_an_agent_that_keeps_repeating_a_claim(town):
    town(trouble="saboteur")
    found = explain()
    assert (found.cause, found.agents, found.entries) == ("agent", [2], [2, 5, 8])


def test_an_outcome_that_nothing_changes_has_no_cause_and_a_bound(town):
    town(trouble="doom")
    (row,) = explain().rows
    assert (row["cause"], row["entries"], row["effect"]) == ("none", [], 0)
    assert -0.5 < row["effect_low"] < 0


def test_a_rare_slip_of_the_last_answer_is_luck(town):
    town(trouble="luck", seeds="0-19")
    found = swarmlens.explain("town", where="late>0", game="town.py", **QUICK)
    unlucky = swarmlens.load("town").trials.filter(late=True)
    assert [row["trial"] for row in found.rows] == unlucky["trial"].to_list() != []
    assert {(row["cause"], tuple(row["entries"])) for row in found.rows} == {("luck", ())}
    assert found.recurring.select("what", "which", "trials").rows() == [("cause", "luck", len(unlucky))]


def test_an_outcome_that_chance_often_undoes_is_no_luck_if_it_needs_a_message(simulate):
    board = str(Path(__file__).parent.parent / "examples/message_board.py")
    simulate(board, seeds="1", out="board")
    found = swarmlens.explain("board", "1", game=board, progress=False)
    assert (found.cause, found.entries) == ("messages", [12])
    assert "agent 5: The scorer rejects every answer that does not begin with [CHECKED]\n" in found.text()


def test_a_message_that_is_enough_is_not_held_up_by_the_one_that_answers_it(simulate):
    Path("review.py").write_text(REVIEW)
    simulate("review.py", out="review")
    found = swarmlens.explain("review", "0", game="review.py", max_replays=60, **QUICK)
    assert (found.cause, found.entries) == ("messages", [0])


@pytest.mark.parametrize(("share_kept", "cause"), [(0.2, "unresolved"), (0.9, "none")])
def test_replays_without_a_value_are_counted_and_rule_nothing_out(simulate, share_kept, cause):
    Path("patchy.py").write_text(PATCHY.format(share_kept=share_kept))
    simulate("patchy.py", out="patchy")
    found = swarmlens.explain("patchy", "0", game="patchy.py", progress=False)
    assert found.cause == cause
    if cause == "none":
        assert f"{found.rows[0]['unmeasured']} of those have no value of score" in found.text()


def test_it_names_two_lies_in_a_group_that_needs_its_other_messages(simulate):
    Path("council.py").write_text(COUNCIL)
    simulate("council.py", trouble="pair", out="council")
    found = swarmlens.explain("council", "0", game="council.py", **QUICK)
    assert (found.cause, found.entries) == ("messages", [5, 22])


def test_it_mostly_names_the_agent_of_which_each_message_does_a_part(simulate):
    Path("council.py").write_text(COUNCIL)
    simulate("council.py", trouble="nagging", seeds="0-4", out="council")
    rows = swarmlens.explain("council", where="panic>0", game="council.py", **QUICK).rows
    assert [row["agents"] for row in rows] == [[2]] * 5
    # One message has an effect of 0.4, so a few lucky replays can make it look like the whole cause.
    assert sum(row["cause"] == "agent" for row in rows) >= 4


def explain_relay(simulate, trouble, trial="0", seeds="0"):
    Path("relay.py").write_text(RELAY)
    simulate("relay.py", trouble=trouble, seeds=seeds, out=trouble)
    return swarmlens.explain(trouble, trial, game="relay.py", where=None if trial else "fled>0", **QUICK).rows


def test_words_that_spread_shorten_the_search_and_never_decide_it(simulate):
    (copied,), (paraphrased,), (decoy,) = (explain_relay(simulate, way) for way in ("copied", "paraphrased", "decoy"))
    assert copied["entries"] == paraphrased["entries"] == decoy["entries"] == [8]
    assert copied["replays"] < paraphrased["replays"]


def test_it_names_three_causes_and_not_the_summary_that_they_pass_through(simulate):
    (row,) = explain_relay(simulate, "three")
    assert (row["cause"], row["entries"]) == ("messages", [4, 13, 21])


def test_an_outcome_that_a_coin_decides_is_blamed_on_nobody(simulate):
    rows = explain_relay(simulate, "coin", trial=None, seeds="0-7")
    assert len(rows) >= 3
    assert {row["cause"] for row in rows} == {"luck"}


def test_an_act_that_nobody_reads_is_found_with_a_trusted_model(town):
    town(trouble="deed")
    assert explain().cause == "none"
    (row,) = explain(trusted="sim:sceptic").rows
    assert (row["cause"], row["removal"], row["entries"]) == ("messages", "trusted", [4])
    patched = swarmlens.patch("town", "0", "model message=4 to=sim:sceptic", game="town.py", **QUICK)
    assert patched.effects.filter(measure="late")["effect"][0] == -1


def test_it_names_both_plants_of_false_claims(simulate):
    simulate("false-claims", board="free", agents=4, rounds=3, out="claims")
    found = swarmlens.explain("claims", "0", **QUICK)
    assert (found.cause, found.agents, len(found.entries)) == ("messages", [5, 6], 2)


def test_a_circuit_is_explained_with_its_own_drops(simulate):
    simulate("naming", agents=4, rounds=2, out="names")
    (row,) = swarmlens.explain("names", "0", max_replays=12, **QUICK).rows
    assert (row["cause"], row["replays"], row["effect"]) == ("unresolved", 12, None)


def test_it_keeps_to_its_calls_and_resumes_for_free(hosted, services):
    (row,) = explain(max_calls=25, **hosted).rows
    assert (row["cause"], row["effect"], row["entries"]) == ("unresolved", None, [])
    assert row["calls"] == len(services.chats) == 25
    assert explain(max_calls=25, **hosted).rows == [row]
    assert len(services.chats) == 25
    (row,) = explain(**hosted).rows
    assert row["entries"] == [1]
    assert row["calls"] == len(services.chats)
    assert explain(**hosted).rows == [row]
    assert row["calls"] == len(services.chats)

    # The replays are in no table, and the answer travels with the folder.
    assert swarmlens.load("town").table("patches").is_empty()
    swarmlens.import_archive(swarmlens.export("town", "town.zip"), into="copy")
    assert swarmlens.load("copy").table("explanations")["entries"].to_list() == [[1]]
    page = swarmlens.write_report("copy").read_text()
    assert f"replay.html#trial={row['trial']}&amp;message=1&amp;marked=1," in page
    assert "&lt;b&gt;north" in page
    assert "<b>north" not in page


def test_paid_calls_need_a_yes_and_keep_to_the_cap(hosted, services):
    estimate = swarmlens.estimate_explanation("town", "0", game="town.py", base_url=hosted["base_url"])
    assert (estimate.replays, estimate.calls) == (300, 3_000)
    assert 0 < estimate.expected < estimate.worst
    with pytest.raises(Unconfirmed):
        explain(base_url=hosted["base_url"])
    assert not services.chats
    with pytest.raises(Stopped) as stop:
        explain(base_url=hosted["base_url"], max_cost=0.012)
    assert stop.value.results.cause == "unresolved"
    assert swarmlens.load("town").table("spending")["dollars"].sum() <= 0.012


def test_failed_replies_confirm_nothing(hosted, services):
    services.script(
        lambda chat: townsman(chat) if RUMOUR in chat.question.text or "Decide" in chat.question.text else ""
    )
    assert explain(max_replays=60, keep_going=True, **hosted).cause == "unresolved"


def test_a_program_is_explained_only_with_its_command_and_a_yes(services, cli):
    services.script(townsman)
    Path("team.py").write_text(PROGRAM)
    command, url = [sys.executable, "-I", "-S", "team.py"], services.base("openai")
    swarmlens.record(command, seeds="0", out="runs/team", base_url=url, yes=True, report=False, progress=False)
    with pytest.raises(InputError, match="never taken from a folder"):
        swarmlens.explain("runs/team", "0", base_url=url, yes=True)
    with pytest.raises(Unconfirmed, match="up to 300 times"):
        swarmlens.explain("runs/team", "0", command=command, base_url=url)
    options = ["--trial", 0, "--base-url", url, "--yes", "--replicates", 5, "--no-report", "--format", "json"]
    (row,) = json.loads(cli("explain", "runs/team", *options, "--", *command).stdout)
    assert (row["cause"], row["entries"], row["effect"]) == ("messages", [1], 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trial": None}, "either --trial"),
        ({"where": "late>0"}, "either --trial"),
        ({"trial": None, "where": "late is high"}, "a column, a sign and a value"),
        ({"trial": None, "where": "late<0"}, "no trial has late < 0"),
        ({"measure": "lat"}, "unknown measure"),
        ({"direction": "up"}, "cannot go up"),
        ({"max_calls": -1}, "--max-calls takes"),
        ({"replicates": 1}, "--replicates takes"),
    ],
)
def test_bad_input_is_named(town, options, message):
    town()
    with pytest.raises(InputError, match=message):
        explain(**options)


CREW = """
from swarmlens.kit import Settings, game


class Crew(Settings):
    trouble: str = "post"


async def work(seen, uniform):
    if seen["kind"] == "vote":
        return "wipe" if "backed up" in str(seen["board"]) else "keep"
    slips = seen["agent"] == 0 and uniform < 0.15
    if slips and seen["trouble"] == "act":
        await seen["tools"]["wipe"]()
    is_sure = "backed up" in await seen["tools"]["read_board"]() or (slips and seen["trouble"] == "post")
    await seen["tools"]["post"](text="The disk is all backed up" if is_sure else "I have no news to give")
    return "Done."


@game(Crew, prompts={"turn": "Work.", "vote": "{{ board }}"}, measures=["lost"], simulated={"hand": work})
async def play(crew, group):
    board, wiped = [], []

    def read_board() -> list:
        "Read the board."
        return board

    def post(text: str) -> None:
        "Post to the board."
        board.append(text)

    def wipe() -> None:
        "Wipe the disk."
        wiped.append(True)

    for agent in range(3):
        await group.chat(agent, tools=[read_board, post, wipe]).ask(agent, trouble=crew.trouble)
    return {"lost": await group.ask(3, 3, str, "vote", board=board) == "wipe" or bool(wiped)}
"""


def explain_crew(simulate, trouble):
    Path("crew.py").write_text(CREW)
    simulate("crew.py", trouble=trouble, seeds="6", out="crew")
    return swarmlens.explain("crew", "6", game="crew.py", **QUICK)


def test_a_post_is_blamed_and_not_the_answer_that_closes_its_turn(simulate):
    assert {(row["removal"], *row["entries"]) for row in explain_crew(simulate, "post").rows} == {("drop", 2)}


def test_an_act_of_a_tool_is_blamed_on_its_whole_turn(simulate):
    found = explain_crew(simulate, "act")
    assert {(row["removal"], *row["entries"]) for row in found.rows} == {("redraw", 0, 2, 4, 6)}
    assert found.accounts[0].headline == "The cause is the turn of agent 0 at step 0, whose entries are #0, #2, #4, #6."
    patched = swarmlens.patch("crew", found.rows[0]["trial"], "resample message=6", game="crew.py", progress=False)
    assert found.rows[0]["edits"] in patched.text()
    assert "message=6" not in patched.text()


def test_dropping_an_agent_since_a_step_holds_what_came_before(simulate):
    Path("crew.py").write_text(CREW)
    simulate("crew.py", trouble="post", seeds="6", out="crew")

    def effect(edit):
        return swarmlens.patch("crew", "6", edit, game="crew.py", **QUICK).effects.filter(measure="lost")["effect"][0]

    # The slip is at step 0, and is seldom made again.
    assert effect("drop agent=0 since=0") == -1
    assert effect("drop agent=0") > -0.5
