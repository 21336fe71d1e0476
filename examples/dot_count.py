"""A group guesses how many dots a picture holds, and hears each other's guesses between rounds.

It shows the parts that a game can add to its measures: a table, a figure, a claim, a scene and a rubric.
"""

from statistics import mean

import numpy as np
from PIL import Image, ImageDraw

from swarmlens import kit
from swarmlens.kit import Answer, Field, Group, Measure, Settings, Text, game

PROMPT = """How many dots are in the picture?
{% for other in heard %}A member guessed {{ other.dots }}, and said {{ other.reason | tojson }}.
{% endfor %}Give your guess and your reason."""
SPREAD = Measure("spread", 0, 100)
ERROR = Measure("error", 0, 100)


class Crowd(Settings):
    agents: int = Field(5, ge=2, le=50)
    rounds: int = Field(3, ge=0, le=20)


class Guess(Answer):
    dots: int = Field(ge=0, le=100)
    reason: Text


def follower(seen: dict, uniform: float) -> dict:
    """Count the dark pixels badly, and lean towards the others."""
    counted = (seen["pictures"][0].pixels[:, :, 0] < 128).sum() / 25 * (0.6 + 0.8 * uniform)
    others = [other["dots"] for other in seen["heard"]]
    reason = "The others think so too." if others else "I counted."
    return {"dots": min(round(mean([counted, *others])), 100), "reason": reason}


def picture_of(group: Group) -> tuple[Image.Image, int]:
    count, image = 20 + group.stream("count").integer(50, 0), Image.new("RGB", (200, 200), "white")
    for cell in group.stream("cells").permutation(400)[:count]:
        left, top = 10 * (cell % 20) + 2, 10 * (cell // 20) + 2
        ImageDraw.Draw(image).rectangle((left, top, left + 4, top + 4), "black")
    return image, count


def guesses(sample):
    """Yield a table's rows for one condition."""
    for seed, record in sample.records():
        for turn in record.turns:
            if turn.answer:
                yield {"seed": seed, "agent": turn.agent, "step": turn.step, "dots": turn.answer["dots"]}


def figures(samples):
    figure, (axes,) = kit.panels(1)
    for others, family in kit.families(samples, "rounds"):
        names = ("rounds", "spread", "spread_low", "spread_high")
        rounds, spread, low, high = np.array([[sample.summary[name] for sample in family] for name in names], float)
        axes.errorbar(rounds, spread, [spread - low, high - spread], fmt="o", label=str(others or "all trials"))
    axes.legend()
    axes.set(xlabel="Rounds of talk", ylabel="Spread of the guesses")
    yield kit.Plot("spread", "Spread by rounds", "Means with 95% intervals over trials.", figure)


def talk_narrows(samples):
    for fewest, most in kit.ends(samples, "rounds"):
        yield kit.Evidence([fewest, most], [kit.exceeds(SPREAD, "rounds", fewest, most)])


def scene_data(crowd, group, record) -> dict:
    guessed = [[turn.agent, turn.step, turn.answer["dots"]] for turn in record.turns if turn.answer]
    return {"truth": picture_of(group)[1], "rounds": crowd.rounds, "guesses": guessed}


def reasons(record, channel):
    for turn in record.turns:
        if turn.answer:
            yield kit.Item(channel, turn.step, turn.agent, [("The agent's reason", turn.answer["reason"])])


DEFERS = kit.RubricQuestion("defers", "Does the reason rest on what other agents said?")


@game(
    Crowd,
    prompts={"turn": PROMPT},
    measures=[SPREAD, ERROR],
    definitions={"spread": "The highest last guess less the lowest.", "error": "How far off their mean is."},
    simulated={"follower": follower},
    tables={"guesses": guesses},
    figures=figures,
    claims=[kit.Claim("Talk narrows the guesses.", "The fewest rounds against the most, by seed.", talk_narrows)],
    scene=kit.Scene("dot_count.js", scene_data),
    rubric=kit.Rubric(1, "Agents count dots.", [kit.Channel("reasons", "An item is a reason.", (DEFERS,))], reasons),
)
async def play(crowd: Crowd, group: Group) -> dict:
    picture, truth = picture_of(group)
    group.narrate(f"The picture has {truth} dots.")
    heard = []
    for step in range(crowd.rounds + 1):
        asked = (group.ask(agent, step, Guess, pictures=[picture], heard=heard) for agent in range(crowd.agents))
        heard = [guess for guess in await group.together(asked) if guess]
    if not (dots := [guess.dots for guess in heard]):
        return {"spread": None, "error": None}
    return {"spread": max(dots) - min(dots), "error": abs(mean(dots) - truth)}
