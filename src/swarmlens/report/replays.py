"""Which trials get a replay, and what is written for each."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from swarmlens.core.edits import Edit
from swarmlens.core.generic_edits import GenericEdit
from swarmlens.core.results.refits import REFITTED
from swarmlens.core.results.samples import Row
from swarmlens.core.rulings import log_of
from swarmlens.defences.annotating import for_replay
from swarmlens.errors import InputError
from swarmlens.report.exchanges import failed_places, logged, recorded, unsent, write_exchanges
from swarmlens.report.made import Made
from swarmlens.report.marks import mark_of, notices
from swarmlens.report.scripts import Scripts
from swarmlens.report.tables import cell, spelled
from swarmlens.report.trace_scene import trace_scene
from swarmlens.runner.condition import Condition, Design
from swarmlens.runner.recorded import RecordedTrial, most_entries
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.accounts import Accounts
from swarmlens.store.database import Database, reading
from swarmlens.store.ledger import COMPLETE, Ledger, StoredTrial
from swarmlens.text import digest

MOST_TRIALS, MOST_QUESTIONS, MOST_CALLS = 1_000, 1_000_000, 200_000
"""Over all the replays that nobody asked for."""
LARGEST, LARGEST_ASKED = 200_000, 2_500_000
"""Questions in one trial."""
_MOST_QUOTED = 300
_MOST_UNSENT = 1_000
"""Prompts that are rendered for simulated agents. Each takes longer than hundreds of their answers."""


class Wanted(NamedTuple):
    design: Design
    trial: StoredTrial
    prompted: bool
    """Whether it shows the prompts that models would have got in simulated agents' seats."""


def ask_for(study: StoredStudy, made: Made, trials: Iterable[str]) -> None:
    """Add to the trials whose replays are written whatever the limits, or say why one can have none."""
    for design, trial in map(study.find, trials):
        if trial.status != COMPLETE:
            raise InputError(f"trial {trial.id} is {trial.status}; run the study again to complete it")
        with reading(study.folder) as database:
            questions = most_entries(database, design, design.restore(database), trial)
        if questions > LARGEST_ASKED:
            raise InputError(f"trial {trial.id} has up to {questions:,} entries, and a replay holds {LARGEST_ASKED:,}")
        made.asked = list(dict.fromkeys([*made.asked, trial.id]))


def write_replays(
    study: StoredStudy, scripts: Scripts, made: Made, stamp: str, quoted: Iterable[str] = ()
) -> dict[str, Row]:
    """Bring the replays, and `made`, up to date. Return each condition that has any, with their seeds.

    Within the limits, the `quoted` trials come before each condition's first seeds.
    """
    index: dict[str, Row] = {}
    sources: dict[str, str] = {}
    kept = False
    with reading(study.folder) as database:
        writer = _Writer(study, database, scripts)
        for wanted in writer.wanted(made, quoted):
            design, trial, prompted = wanted
            if trial.id in sources:
                continue
            record = Ledger(database).record(trial.number)
            inputs = [stamp, prompted, trial.measures, Accounts(database).last_call(trial.number), record.decode()]
            sources[trial.id] = digest(inputs).hex()[:16]
            if made.replays.get(trial.id) != sources[trial.id] or not scripts.path("replays", trial.id).is_file():
                writer.write(wanted)
            else:
                kept = True
            if design.id not in index:
                index[design.id] = _described(study, design)
            index[design.id]["seeds"].append(trial.seed)
    for path in (scripts.folder / "replays").glob("*.js"):
        if path.name.partition(".")[0] not in sources:
            path.unlink()
    if not kept:  # The folder may have held another study, whose pictures must not be published with this one.
        scripts.drop_other_pictures()
    made.replays = sources
    order = {design.id: number for number, design in enumerate(study.designs)}
    conditions = sorted(index.values(), key=lambda condition: order.get(condition["id"], len(order)))
    scripts.write("replays", "index", [condition | {"seeds": sorted(condition["seeds"])} for condition in conditions])
    return index


def _described(study: StoredStudy, design: Design) -> Row:
    return {
        "id": design.id,
        "label": spelled(study.swept.get(design.id, {})) or design.columns["model"],
        "swept": [(name, cell(value)) for name, value in study.swept.get(design.id, {}).items()],
        "mark": mark_of(design.columns),
        "notice": " ".join(notices([design.columns])),
        "settings": design.columns,
        "parent": design.stored.get("aside", {}).get("parent"),
        "seeds": [],
    }


class _Writer:
    def __init__(self, study: StoredStudy, database: Database, scripts: Scripts) -> None:
        self._study, self._database, self._scripts = study, database, scripts
        self._patches = [design for design in study.patches if "replicate" not in design.stored["aside"]]
        designs = {design.id: design for design in [*study.designs, *study.patches]}
        self._condition = cache(lambda id: designs[id].restore(database))

    def wanted(self, made: Made, quoted: Iterable[str]) -> Iterator[Wanted]:
        """Yield what the user asked for and then, as far as the limits allow, patches, quoted trials and the rest."""
        for id in made.asked:
            with suppress(InputError):  # The folder may have been emptied and filled with another study.
                yield from self._with_parent(*self._study.find(id), prompted=True)
        trials, questions, calls, prompts = MOST_TRIALS, MOST_QUESTIONS, MOST_CALLS, _MOST_UNSENT
        first = {trial.id: (design, trial) for design, trial in map(self._study.find, islice(quoted, _MOST_QUOTED))}
        rest = (found for found in self._by_seed(made.all_replays) if found[1].id not in first)
        for design, trial in chain(self._patched(), first.values(), rest):
            size = most_entries(self._database, design, self._condition(design.id), trial)
            called = trial.measures.get("calls", 0)
            fits = trials > 0 and size <= min(questions, LARGEST) and called <= calls
            if fits or (made.all_replays and size <= LARGEST_ASKED):
                prompted = design.columns["simulated"] and size <= prompts
                trials, questions, calls = trials - 1, questions - size, calls - called
                prompts -= size * prompted
                yield from self._with_parent(design, trial, prompted)

    def _with_parent(self, design: Design, trial: StoredTrial, prompted: bool) -> Iterator[Wanted]:
        if trial.status == COMPLETE:
            yield Wanted(design, trial, prompted and design.columns["simulated"])
            if parent := design.stored.get("aside", {}).get("parent"):
                yield from self._with_parent(*self._study.find(f"{parent}-{trial.seed}"), prompted)

    def _patched(self) -> Iterator[tuple[Design, StoredTrial]]:
        for design in reversed(self._patches[-MOST_TRIALS // 2 :]):
            yield from ((design, trial) for trial in Ledger(self._database).complete(design.id))

    def _by_seed(self, everything: bool) -> Iterator[tuple[Design, StoredTrial]]:
        designs, trials = self._study.designs, self._study.trials
        if everything:
            return ((design, trial) for design in designs for trial in _complete(trials[design.id]))
        each = -(-MOST_TRIALS // max(len(designs), 1))
        firsts = ([(design, trial) for trial in islice(_complete(trials[design.id]), each)] for design in designs)
        return filter(None, chain.from_iterable(zip_longest(*firsts)))

    def write(self, wanted: Wanted) -> None:
        game, trial = self._study.game, wanted.trial
        condition: Condition = self._condition(wanted.design.id)
        played = RecordedTrial.read(self._study.folder, self._database, wanted.design, condition, trial)
        exchanges = list(recorded(played.calls(self._database))) if condition.models else []
        if self._study.is_log:
            exchanges = logged(played.trace.events())
        if prompted := wanted.prompted:
            rest, prompted = unsent(played.trace.events(), condition.prompts, {made.place for made in exchanges})
            exchanges += rest
        scene: Any = (
            game.scene.data(condition.settings, played.group, played.record)
            if game.scene
            else trace_scene(played.trace, game.belief)
        )
        parts = write_exchanges(self._scripts, self._database, trial.id, exchanges)
        replay = {
            "measures": {name: value for name, value in trial.measures.items() if name != REFITTED},
            "scene": scene,
            "parts": parts,
            "prompted": prompted,
            "failed": failed_places(exchanges),
            "edited": list(_edited(condition.settings.edits)),
            **for_replay(log_of(played.record), is_tagged=game.scene is not None),
        }
        self._scripts.write("replays", trial.id, replay)


def _edited(edits: Iterable[Edit]) -> Iterator[tuple[object, ...]]:
    """Yield the verb, agent, kind and step of each edit that a scene's own data would not show. None stands for any."""
    for edit in edits:
        if isinstance(edit, GenericEdit):
            yield edit.verb, edit.agent, edit.kind, edit.step
        elif (target := edit.target()).redrawn:
            yield edit.verb, target.agent, target.kind, target.step


def _complete(trials: Iterable[StoredTrial]) -> Iterator[StoredTrial]:
    return (trial for trial in trials if trial.status == COMPLETE)
