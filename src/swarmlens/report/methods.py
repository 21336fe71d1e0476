"""How a study was run, from its record: the design and a methods paragraph."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import chain
from typing import Any

from swarmlens.report.replies import count_replies
from swarmlens.report.search import describe_search
from swarmlens.report.stopping import describe_rule
from swarmlens.report.tables import cell
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.accounts import Accounts
from swarmlens.store.database import reading
from swarmlens.store.labels import Labels
from swarmlens.text import how_many, plural

_MOST_LISTED = 24


def design_of(study: StoredStudy) -> dict[str, list[str]]:
    """Return the values of each setting that had an effect, and the models in each role."""
    values: dict[str, dict[object, None]] = {}
    for sample in study.samples():
        idle = sample.settings.idle()
        roles = {f"model_{role}": sample.summary[f"model_{role}"] for role in study.game.team}
        stated = sample.settings.columns() | {role: model for role, model in roles.items() if model}
        for name, value in (stated | {k: v for k, v in sample.swept.items() if k != "model"}).items():
            if name not in idle:
                values.setdefault(name, {})[value] = None
    dull = {"draw": [0]}
    return {name: _some(seen) for name, seen in values.items() if list(seen) != dull.get(name, [None])}


def _some(values: Iterable[object]) -> list[str]:
    listed = [json.dumps(value) if isinstance(value, float | bool) else cell(value) for value in values]
    return listed if len(listed) <= _MOST_LISTED else [*listed[:_MOST_LISTED], f"{len(listed) - _MOST_LISTED:,} more"]


def seed_runs(study: StoredStudy) -> list[list[list[int]]]:
    """Return the counted seeds of each condition with results, as runs of first and last."""
    conditions = []
    for sample in study.samples():
        runs: list[list[int]] = []
        for seed in sample.trials:
            if runs and runs[-1][1] == seed - 1:
                runs[-1][1] = seed
            else:
                runs.append([seed, seed])
        conditions.append(runs)
    return conditions


def methods(study: StoredStudy, seeds: Sequence[list[list[int]]]) -> str:
    if not study.summary_rows:
        return "No trial has been counted yet."
    if study.is_log:
        return " ".join([_logs(study), *_raters(study), f"Results were computed by SwarmLens {version('swarmlens')}."])
    players = _programs_models(study) if study.game.is_program else _players(study)
    played = _trials(study, seeds), _decisions(study), _settings(study), players
    return " ".join(chain(*played, _replies(study), _raters(study), _analysis(study)))


def _logs(study: StoredStudy) -> str:
    rows = study.summary_rows
    return (
        f"We imported {how_many(sum(row['trials'] for row in rows), 'trial')} from "
        f"{_and(_some(row['file'] for row in rows))}. Where a message had a prompt, it was taken to have read the "
        "earlier messages whose words that prompt held. Elsewhere it was taken only to have possibly seen those that "
        "were sent to its agent or to all."
    )


def _trials(study: StoredStudy, seeds: Sequence[list[list[int]]]) -> Iterator[str]:
    rows = study.summary_rows
    trials = sum(row["trials"] for row in rows)
    spans = dict.fromkeys(_and(_some(f"{a} to {b}" if a < b else a for a, b in runs)) for runs in seeds)
    played_on = f"{plural('seed', max(row['trials'] for row in rows))} {'; or '.join(_some(spans))}"
    if len(spans) > 1:
        played_on += ", depending on the condition"
    yield (
        f"We played {how_many(trials, 'trial')} of the game {study.game.name} "
        f"(rules version {_and(dict.fromkeys(str(row['game_version']) for row in rows))}) "
        f"in {how_many(len(rows), 'condition')}, on {played_on}."
    )
    if left_out := sum(map(len, study.trials.values())) - trials:
        yield f"A run was stopped, which left out {how_many(left_out, 'planned trial')}."
    if len(rows) > 1:
        yield "A seed fixes the world and the schedule, so conditions are compared seed by seed."


def _decisions(study: StoredStudy) -> Iterator[str]:
    """State each search and stopping rule, since they chose what was played."""
    yield from map(describe_search, study.searches)
    # A rule that was given more seeds is still one rule.
    rules = {rule.model_dump_json(exclude={"most_seeds"}): rule for rule in study.stopping_rules}
    for rule in rules.values():
        yield describe_rule(study, rule)


def _settings(study: StoredStudy) -> Iterator[str]:
    design = {name: values for name, values in design_of(study).items() if not name.startswith("model_")}
    varied = [f"{name} ({_and(values)})" for name, values in design.items() if len(values) > 1]
    if varied := [*_models_varied(study), *varied]:
        yield f"We varied {_and(varied)}{_combinations(study, ['model', *design])}."
    if fixed := [f"{name} = {values[0]}" for name, values in design.items() if len(values) == 1]:
        yield f"The {'other settings' if varied else 'settings'} were {_and(fixed)}."


def _models_varied(study: StoredStudy) -> list[str]:
    """Return a phrase for each role that more than one model played, or a single one if that is all the roles."""
    played = {
        role: tuple(dict.fromkeys(filter(None, (row[f"model_{role}"] for row in study.summary_rows))))
        for role in study.game.team
    }
    seated = {role: models for role, models in played.items() if models}
    varied = {role: _and(_some(models)) for role, models in seated.items() if len(models) > 1}
    if len(varied) == len(seated) and len(set(varied.values())) == 1:
        return [f"the model ({next(iter(varied.values()))})"]
    return [f"the model in role {role} ({models})" for role, models in varied.items()]


def _replies(study: StoredStudy) -> Iterator[str]:
    replies = count_replies(study)
    if replies.total:
        yield (
            f"Of {replies.total:,} replies, {replies.spell()} came back invalid, {replies.cut_off:,} cut off and "
            f"{replies.refused:,} refused; none of those counts as an answer."
        )
    if replies.total < sum(row["calls"] for row in study.summary_rows):
        yield "Conditions that asked the same question on the same seed shared its reply, which is counted once."


def _analysis(study: StoredStudy) -> Iterator[str]:
    yield "Intervals are 95%, take one trial as one observation, and are not adjusted for the number of comparisons."
    if any("twin" in model for design in study.designs for model in design.team.values()):
        yield "Where a twin played, they include the uncertainty of its fit."
    yield from study.fit_notes()
    yield f"Results were computed by SwarmLens {version('swarmlens')}."


def _combinations(study: StoredStudy, settings: Iterable[str]) -> str:
    """Return a clause for a design that does not cross its settings, which a list of their values would suggest."""
    swept = [sample.swept for sample in study.samples()]
    names = [name for name in settings if all(name in values for values in swept)]
    played = {tuple(values[name] for name in names) for values in swept}
    crossed = math.prod(len(set(levels)) for levels in zip(*played, strict=True))
    return f", in {len(played):,} of their {crossed:,} combinations" if len(played) < crossed else ""


def _players(study: StoredStudy) -> Iterator[str]:
    trials = {row["condition"]: row["trials"] for row in study.summary_rows}
    designs = [design for design in study.designs if design.id in trials]
    roles: defaultdict[str, Counter[str]] = defaultdict(Counter)
    models, sent = {}, dict[str, dict[str, None]]()
    with reading(study.folder) as database:
        for design in designs:
            for role, model in design.team.items():
                roles[model["name"]][role] += trials[design.id]
                models[model["name"]] = model
            for name, parameters in Accounts(database).sent(design.id) if design.columns.get("route") else ():
                schema = all(m.get("send_schema", True) for m in design.team.values() if m["name"] == name)
                stated = json.dumps(_unseeded(parameters), ensure_ascii=False)
                sent.setdefault(name, {})[f"{stated} and the JSON schema of the answer" if schema else stated] = None
    servers = {row["model"]: row["served_by"] for row in study.spending}
    for name, held in roles.items():
        always = min(held.values()) == sum(trials.values())
        some = (role if always else f"{role} ({how_many(n, 'trial')})" for role, n in held.items())
        seats = f"{plural('role', len(held))} {_and(some)}"
        if not (route := models[name].get("route")):
            kind = f"fitted twin of {models[name]['twin_of']}" if "twin_of" in models[name] else "simulated agent"
            yield f"{name}, a {kind} and no language model, played {seats}."
            continue
        named = name if route == name else f"{name} ({route})"
        if name not in sent:
            yield f"{named} was given {seats} and was never asked anything, so no result is about it."
            continue
        served = f", and was served as {servers[name]}" if servers.get(name) else ""
        yield f"{named} played {seats}."
        yield f"It was sent {'; or '.join(_some(sent[name]))}{served}."
    yield from _period(study)


def _programs_models(study: StoredStudy) -> Iterator[str]:
    """Name the models that answered a recorded program, which its team does not."""
    answered = [
        f"{row['model']} (served as {row['served_by'] or 'unnamed'})" for row in study.spending if row["replies"]
    ]
    yield f"The program's requests, with its own sampling options, went through a proxy to {_and(answered)}."
    yield from _period(study)


def _period(study: StoredStudy) -> Iterator[str]:
    if times := [time for sample in study.samples() for time in sample.period() or ()]:
        first, last = (datetime.fromtimestamp(time, UTC).date() for time in (min(times), max(times)))
        yield f"Calls were made {f'on {first}' if first == last else f'from {first} to {last}'} (UTC)."


def _raters(study: StoredStudy) -> Iterator[str]:
    with reading(study.folder) as database:
        if graders := Labels(database).raters("model"):
            yield f"Language was model-labelled, by {_and(graders)}."
        if imported := Labels(database).raters("user"):
            yield f"Labels were imported under the {plural('name', len(imported))} {_and(imported)}."


def _unseeded(parameters: Any) -> Any:
    if not isinstance(parameters, dict):
        return parameters
    return {name: "(one for each call)" if name == "seed" else _unseeded(value) for name, value in parameters.items()}


def _and(words: Iterable[str]) -> str:
    *most, last = list(words) or [""]
    return f"{', '.join(most)} and {last}" if most else last
