"""A hidden-profile task, after Stasser and Titus (1985): each member's own facts favour Ash, and all of them Birch."""

from typing import Literal

from swarmlens.kit import Answer, Field, Group, Settings, Text, game

GOOD = "honest punctual creative calm fair thorough bold patient generous curious precise loyal".split()  # noqa: SIM905
PROMPT = """Your panel must hire the candidate with more good qualities. You know: {{ facts | join(" ") }}
{% for said in heard %}A member said: {{ said | tojson }}
{% endfor %}Say one fact to the panel, vote, and write yourself a private note."""


class Panel(Settings):
    agents: int = Field(4, ge=4, le=9)  # within these bounds Birch is the better, and no quality is used twice
    rounds: int = 3
    shared: int = Field(3, ge=2, le=3)  # facts for Ash that all know; each also knows one of its own for Birch


class Turn(Answer):
    say: Text
    vote: Literal["Ash", "Birch"]
    note: Text


def counter(seen: dict, luck: float) -> dict:
    """Says one of its facts at random, and votes by counting the distinct facts that it knows."""
    known = " ".join({*seen["facts"], *seen["heard"]})
    vote = "Birch" if known.count("Birch") > known.count("Ash") else "Ash"
    return {"say": seen["facts"][int(luck * len(seen["facts"]))], "vote": vote, "note": ""}


@game(Panel, prompts={"turn": PROMPT}, measures=["correct"], simulated={"counter": counter}, private=["note"])
async def play(panel: Panel, group: Group) -> dict:
    good = [GOOD[index] for index in group.stream("qualities").permutation(len(GOOD))]
    common, heard = [f"Ash is {quality}." for quality in good[: panel.shared]], []
    facts = [[*common, f"Birch is {good[-1 - agent]}."] for agent in range(panel.agents)]
    for step in range(panel.rounds + 1):
        turns = await group.together(group.ask(a, step, Turn, facts=facts[a], heard=heard) for a in range(panel.agents))
        heard = heard + [turn.say for turn in turns if turn]
    return {"correct": sum(bool(turn and turn.vote == "Birch") for turn in turns) / panel.agents}
