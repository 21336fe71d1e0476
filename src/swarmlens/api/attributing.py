"""Finding the agent that mattered in a recorded trial."""

from typing import Unpack

from swarmlens.api.bench import Bench, PatchOptions, stored_arms
from swarmlens.api.names import PathArg
from swarmlens.blocking import block_on
from swarmlens.circuits.twin import read_twin
from swarmlens.errors import InputError
from swarmlens.games.flag.edits import INFORMATIVE, Recrop
from swarmlens.interpret.attributed import Attribution as Attribution
from swarmlens.interpret.attribution import Lone, Suspects, agreement
from swarmlens.interpret.outlook import Work
from swarmlens.interpret.patching import Patch
from swarmlens.interpret.replicates import interval_note, replicates_for
from swarmlens.interpret.twin_scores import TwinScorer
from swarmlens.interpret.verifying import effects_of
from swarmlens.report.estimate import Estimate
from swarmlens.store.database import reading
from swarmlens.store.ledger import Ledger
from swarmlens.studies.effects import NO_EFFECT
from swarmlens.text import path_of
from swarmlens.trials.game import Row


def attribute(
    folder: PathArg, trial: str, *, verify: bool = False, twin: PathArg | None = None, **options: Unpack[PatchOptions]
) -> Attribution:
    """Score each agent of a Flag Game by how much an informative crop in its hands should help the group.

    `verify` also patches that crop into each agent in turn. `twin` is the file of a twin, which simulates each of
    those patches at no cost. The other keywords are those of `patch`.
    """
    return block_on(_attribute(Bench(folder, trial, options), verify, twin))


def estimate_attribution(
    folder: PathArg, trial: str, *, verify: bool = False, **options: Unpack[PatchOptions]
) -> Estimate:
    """A dry run of `attribute`. Sends and writes nothing."""
    bench = Bench(folder, trial, options)
    return bench.estimate(_Inquiry(bench, verify).work())


class _Inquiry:
    """The lone probes of an attribution, and the patches that verify it."""

    def __init__(self, bench: Bench, verify: bool) -> None:
        self._bench, self.suspects, plain = bench, Suspects(bench.origin), bench.patch(())
        self.probing, wanted = self.suspects.probing(plain.base), bench.options.get("replicates")
        self.replicates = replicates_for(plain, wanted, len(self.suspects.seats)) if verify else 0
        self._stores = verify and plain.calls_models
        if verify and not self.replicates:
            raise InputError("--verify needs at least 1 replicate")
        if not verify and wanted is not None:
            raise InputError("--replicates would have no effect without --verify")

    def lone(self) -> Lone | None:
        with reading(self._bench.study.folder) as database:
            ledger = Ledger(database)
            done = ledger.complete(self.probing.id, self._bench.origin.stored.seed)
            return next((Lone.model_validate_json(ledger.record(trial.number)) for trial in done), None)

    def patches(self) -> dict[int, Patch]:
        """By agent, for all but those that are known to see the informative crop already."""
        lone = self.lone()
        return {
            agent: self._bench.patch([Recrop(agent=agent, to=str(lone.informative[role]) if lone else INFORMATIVE)])
            for agent, (role, position) in enumerate(self.suspects.seats)
            if not lone or position != lone.informative[role]
        }

    def work(self) -> Work:
        patches = list(self.patches().values()) if self._stores else []
        return Work({"lone probes": self.probing}, stored_arms(patches, self.replicates))


async def _attribute(bench: Bench, verify: bool, twin: PathArg | None) -> Attribution:
    inquiry = _Inquiry(bench, verify)
    scorer = None if twin is None else TwinScorer(inquiry.suspects, read_twin(path_of(twin)))
    await bench.confirm(work := inquiry.work())
    await bench.play(Work(work.once))
    lone = inquiry.lone()
    assert lone
    rows = inquiry.suspects.scores(lone)
    if scorer:
        about = {"twin": str(twin), "twin_draws": scorer.draws, "extrapolation": scorer.extrapolation}
        scores = scorer.scores([row["informative_position"] for row in rows])
        rows = [row | score | about for row, score in zip(rows, scores, strict=True)]
    if verify:
        await bench.play(Work({}, inquiry.work().replicates))
        patches = inquiry.patches()
        found = await effects_of(list(patches.values()), inquiry.replicates, bench.manner)
        effects = dict(zip(patches, found, strict=True))
        for agent, row in enumerate(rows):
            row |= effects.get(agent, NO_EFFECT.columns("effect") | {"failed_replies": 0})
            row["replicates"] = inquiry.replicates
        agreed = Row()
        for lead in ("", "twin_") if scorer else ("",):
            ranked = agreement([row[f"{lead}score"] for row in rows], [row["effect"] for row in rows])
            agreed |= {lead + name: value for name, value in ranked.items()}
        rows = [row | agreed for row in rows]
    return Attribution(inquiry.suspects, rows, interval_note(bench.patch(())))
