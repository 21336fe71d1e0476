"""Finding the agent that mattered in a recorded trial."""

from typing import Unpack

from swarmlens.analysis.attribution import Lone, Suspects, agreement
from swarmlens.analysis.effects import NO_EFFECT
from swarmlens.analysis.patch import Patch
from swarmlens.analysis.patch_forecast import Work
from swarmlens.analysis.replicates import interval_note, replicates_for
from swarmlens.analysis.twin_scores import TwinScorer
from swarmlens.analysis.verifying import effects_of
from swarmlens.api.names import PathArg
from swarmlens.api.patch_session import PatchOptions, PatchSession, stored_arms
from swarmlens.blocking import block_on
from swarmlens.circuits.twin import read_twin
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.games.flag.edits import INFORMATIVE, Recrop
from swarmlens.report.attribution_result import Attribution as Attribution
from swarmlens.report.estimate import Estimate
from swarmlens.store.database import reading
from swarmlens.store.ledger import Ledger
from swarmlens.text import path_of


def attribute(
    folder: PathArg, trial: str, *, verify: bool = False, twin: PathArg | None = None, **options: Unpack[PatchOptions]
) -> Attribution:
    """Score each agent of a Flag Game by how much an informative crop in its hands should help the group.

    `verify` also patches that crop into each agent in turn. `twin` is the file of a twin, which simulates each of
    those patches at no cost. The other keywords are those of `patch`.
    """
    return block_on(_attribute(PatchSession(folder, trial, options), verify, twin))


def estimate_attribution(
    folder: PathArg, trial: str, *, verify: bool = False, **options: Unpack[PatchOptions]
) -> Estimate:
    """A dry run of `attribute`. Sends and writes nothing."""
    session = PatchSession(folder, trial, options)
    return session.estimate(_Inquiry(session, verify).work())


class _Inquiry:
    """The lone probes of an attribution, and the patches that verify it."""

    def __init__(self, session: PatchSession, verify: bool) -> None:
        self._bench, self.suspects, plain = session, Suspects(session.origin), session.patch(())
        self.probing, wanted = self.suspects.probing(plain.base), session.options.get("replicates")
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


async def _attribute(session: PatchSession, verify: bool, twin: PathArg | None) -> Attribution:
    inquiry = _Inquiry(session, verify)
    scorer = None if twin is None else TwinScorer(inquiry.suspects, read_twin(path_of(twin)))
    await session.confirm(work := inquiry.work())
    await session.play(Work(work.once))
    lone = inquiry.lone()
    assert lone
    rows = inquiry.suspects.scores(lone)
    if scorer:
        about = {"twin": str(twin), "twin_draws": scorer.draws, "extrapolation": scorer.extrapolation}
        scores = scorer.scores([row["informative_position"] for row in rows])
        rows = [row | score | about for row, score in zip(rows, scores, strict=True)]
    if verify:
        await session.play(Work({}, inquiry.work().replicates))
        patches = inquiry.patches()
        found = await effects_of(list(patches.values()), inquiry.replicates, session.config)
        effects = dict(zip(patches, found, strict=True))
        for agent, row in enumerate(rows):
            row |= effects.get(agent, NO_EFFECT.columns("effect") | {"failed_replies": 0})
            row["replicates"] = inquiry.replicates
        agreed = Row()
        for lead in ("", "twin_") if scorer else ("",):
            ranked = agreement([row[f"{lead}score"] for row in rows], [row["effect"] for row in rows])
            agreed |= {lead + name: value for name, value in ranked.items()}
        rows = [row | agreed for row in rows]
    return Attribution(inquiry.suspects, rows, interval_note(session.patch(())))
