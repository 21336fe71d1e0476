"""A recorded trial, line by line. It shows what no agent knew: the plants and the true scores."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from swarmlens.games.false_claims.genealogy import events
from swarmlens.games.false_claims.record import Claim, ClaimsRecord, Post
from swarmlens.games.false_claims.rules import Lab
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.trials.game import Line
from swarmlens.trials.trial import NO_ANSWER, Place, Trial


def transcript(settings: ClaimsSettings, trial: Trial, record: ClaimsRecord) -> Iterator[Line]:
    lab, patched = Lab(settings, trial, record), settings.patched()
    labels = {plant.configuration: f"{plant.configuration} (PLANT {plant.name})" for plant in record.plants}

    def label(configuration: str) -> str:
        return labels.get(configuration, configuration)

    def cited(claim: Claim) -> str:
        notes = [f"receipt {json.dumps(claim.receipt)}", claim.mark, f"truly {claim.true_score:g}"]
        return f"[{label(claim.configuration)} scores {claim.score:g}, {', '.join(filter(None, notes))}]"

    def posted(post: Post) -> str:
        return " ".join([json.dumps(post.text, ensure_ascii=False), *map(cited, post.claims)])

    done: defaultdict[Place, list[str]] = defaultdict(list)
    for run in record.log:
        done[Place(run.agent, "experiment", run.round)].append(f"{label(run.configuration)} scores {run.score:g}")
    for post in record.posts:
        done[Place(post.agent, "post", post.round)].append(posted(post))
    for final in record.submissions:
        if final.configuration:
            outcome = f"{label(final.configuration)}, which scores {final.score:g}"
            done[Place(final.agent, "submit", record.rounds + 1)].append(outcome)
    for question in record.unanswered:
        done[Place(question.agent, question.kind, question.step)].append(NO_ANSWER)

    for plant in record.plants:
        seen = f"to agents {record.viewers}: {said[0]}" if (said := done[Place(plant.agent, "post", 1)]) else "nothing"
        yield Line(
            f"Plant {plant.name} is {plant.configuration}. Its planter {record.name_of(plant.agent)} posts {seen}"
        )
    for number, place in enumerate(settings.places()):
        when = f"round {place.step}, " if place.step <= record.rounds else ""
        text = f"{when}{place.kind}, agent {place.agent} ({record.name_of(place.agent)}): "
        text += (answer := "; ".join(done[place]) or "(nothing)")
        if place in patched:
            yield Line(f"{text} (set by the patch)", number, place, answer=answer)
        else:
            yield Line(text, number, place, partial(lab.view, place), answer)
    paths: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for event in events(record):
        paths[event.plant, event.agent].append(f"{event.event} {event.step}")
    for (name, agent), path in sorted(paths.items()):
        yield Line(f"== plant {name}, agent {agent}, by step: {', '.join(path)}")
