"""Finding the messages or the agent behind a trial's outcome."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Literal, Unpack, cast

from swarmlens.analysis.compare import main_measure
from swarmlens.analysis.explain.candidates import Candidates
from swarmlens.analysis.explain.explained import Explained
from swarmlens.analysis.explain.replaying import TrialReplayer
from swarmlens.analysis.explain.search import FEWEST_REPLICATES, MAX_REPLAYS, USUAL_MAX_REPLAYS, Outcome, Search
from swarmlens.analysis.explain.selection import Where
from swarmlens.analysis.patch import Patch
from swarmlens.api.calling import check_keywords
from swarmlens.api.names import PathArg, stored_at
from swarmlens.api.patch_session import PatchOptions, PatchSession
from swarmlens.api.programs import confirm_runs
from swarmlens.blocking import block_on
from swarmlens.core.edits import Edit, Reseat
from swarmlens.core.generic_edits import Delegate
from swarmlens.errors import InputError, Stopped, Unconfirmed
from swarmlens.programs.record import ProgramRecord
from swarmlens.report.explanation import Explanation as Explanation
from swarmlens.report.explanation_estimate import ExplanationEstimate as ExplanationEstimate
from swarmlens.runner.progress import Progress
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.stored import MIXED, span
from swarmlens.text import pick

_MORE_IF_SIMULATED = 4
"""Simulated replays cost nothing, so by default a search may take this many times as many."""


class ExplainOptions(PatchOptions, total=False):
    where: str | None
    measure: str | None
    direction: Literal["up", "down"] | None
    trusted: str | None
    max_calls: int | None
    max_replays: int | None


def explain(folder: PathArg, trial: str | None = None, **options: Unpack[ExplainOptions]) -> Explanation:
    """Find the earliest minimal set of messages, or the one agent, whose removal changes a trial's outcome.

    where: a condition such as "accuracy<0.5". Every trial that meets it is explained, in place of one `trial`.
    measure: the outcome; by default that of `where`, or else the game's main measure.
    direction: "up" or "down", if only that change from the recorded value counts.
    trusted: a model to which an agent's answers may be handed, to see whether that helps.
    max_calls: the most calls for all trials together. A search that reaches it is unresolved.
    max_replays: the most replays for each trial; 300 for real models, and 1,200 otherwise.
    replicates: the fewest pairs that confirm a cause; 8 for real models, and 32 otherwise.

    The other keywords are those of `patch`. If `max_cost` stops it, the `Stopped` has what was found as `results`.
    """
    return block_on(_explain(_inquiries(folder, trial, options), options))


def estimate_explanation(
    folder: PathArg, trial: str | None = None, **options: Unpack[ExplainOptions]
) -> ExplanationEstimate:
    """Say what `explain` is likely to take, and the most that it can. Nothing is sent or written."""
    return _estimate(_inquiries(folder, trial, options), options)


class _Inquiry:
    """One trial that is to be explained."""

    def __init__(self, session: PatchSession, options: ExplainOptions) -> None:
        self.session, self._trusted = session, options.get("trusted")
        origin, game = session.origin, session.study.game
        by_name = {measure.name: measure for measure in game.measures}
        self._measure = by_name[pick("measure", options.get("measure") or main_measure(game).name, by_name)]
        self._outcome = _outcome_of(origin, self._measure.name, span(self._measure, origin.design), options)
        # In a program, a step counts one agent's calls, and so says nothing of their order among the others'.
        calls = origin.record.calls if isinstance(origin.record, ProgramRecord) else []
        self._candidates = Candidates.of(origin.trace.events(), {call.place: call.began for call in calls})
        seating = [Reseat(agent=int(self._candidates.agents[0]), to=self._trusted)] if self._trusted else []
        self._with_trusted = session.patch(seating)
        if self._with_trusted.has_fit and self._with_trusted.calls_models:
            raise InputError(f"no cause could be confirmed. {MIXED}")
        times = 1 if self._with_trusted.calls_models else _MORE_IF_SIMULATED
        self.max_replays = options.get("max_replays") or USUAL_MAX_REPLAYS * times
        self._replicates = options.get("replicates") or FEWEST_REPLICATES * times
        self.plan = session.plan([self._with_trusted.patched])

    def _patch_of(self, edits: Sequence[Edit]) -> Patch:
        """Return a patch with the models that were restored once, and the trusted one wherever an edit seats it."""
        roles = [edit.role for edit in edits if isinstance(edit, Reseat | Delegate)]
        seated = {role: model for role in roles for model in self._with_trusted.seated.values()}
        return replace(self._with_trusted, edits=edits, seated=seated)

    async def explained(self, max_calls: int | None) -> tuple[Explained, Stopped | None]:
        """Search, and keep the answer in the folder. Return it, with whatever stopped the search from outside."""
        session = self.session
        async with AsyncExitStack() as stack:
            for service in self.plan.services.values():
                if service.model.route.startswith("hf:"):  # Or its weights would be loaded for every few replays.
                    stack.push_async_callback(service.route.close)
                    await service.route.open()
            replayer = TrialReplayer(
                origin=session.origin,
                candidates=self._candidates,
                measure=self._measure,
                patch_of=self._patch_of,
                plan_of=session.plan,
                config=replace(session.config, bar=Progress(False).bar, tells_counts=False),
                bar=stack.enter_context(Progress(session.options.get("progress", True)).counter("replays")),
                trusted=self._trusted,
                max_calls=max_calls,
            )
            search = Search(
                self._candidates, self._outcome, replayer, self.max_replays, self._replicates, bool(self._trusted)
            )
            explained = Explained.of(await search.run(), self._outcome, replayer, search.replays)
        explained.keep(session.origin, session.study.heading)
        return explained, None if replayer.ran_out_of_calls else replayer.stopped


def _outcome_of(origin: RecordedTrial, name: str, ends: tuple[float, float], options: ExplainOptions) -> Outcome:
    if (value := origin.stored.measures.get(name)) is None:
        raise InputError(f"trial {origin.stored.id} has no value of {name}; choose another with --measure")
    stated = options.get("direction")
    direction = 0 if stated is None else {"up": 1, "down": -1}[pick("direction", stated, ("up", "down"))]
    outcome = Outcome(name, {name: value}, ends, direction)
    if not outcome.largest_move:
        raise InputError(f"{name} is {value:g} in trial {origin.stored.id}, and cannot go {stated or 'anywhere'}")
    return outcome


def _inquiries(folder: PathArg, trial: str | None, options: ExplainOptions) -> list[_Inquiry]:
    check_keywords(options, ExplainOptions)
    _check_number("--max-calls", options.get("max_calls"), 0, 10**9)
    _check_number("--max-replays", options.get("max_replays"), 1, MAX_REPLAYS)
    _check_number("--replicates", options.get("replicates"), 2, MAX_REPLAYS // 2)
    if (trial is None) == (options.get("where") is None):
        raise InputError('give either --trial ID, or a condition such as --where "accuracy<0.5"')
    trials, options = [str(trial)], options.copy()
    if (condition := options.get("where")) is not None:
        study = stored_at(folder, options.get("game"))
        where = Where.parse(condition, study)
        trials = where.trials(study)
        if options.get("measure") in (None, where.measure):
            options["measure"], options["direction"] = where.measure, options.get("direction") or where.direction
    shared = cast(PatchOptions, {key: value for key, value in options.items() if key in PatchOptions.__annotations__})
    return [_Inquiry(PatchSession(folder, chosen, shared), options) for chosen in trials]


def _check_number(option: str, value: int | None, least: int, most: int) -> None:
    if value is not None and (type(value) is not int or not least <= value <= most):
        raise InputError(f"{option} takes a whole number from {least} to {most:,}, not {value!r}")


def _estimate(inquiries: Sequence[_Inquiry], options: ExplainOptions) -> ExplanationEstimate:
    searches = [(inquiry.session.origin, inquiry.max_replays) for inquiry in inquiries]
    return ExplanationEstimate(searches, options.get("max_calls"), has_trusted=bool(options.get("trusted")))


async def _explain(inquiries: Sequence[_Inquiry], options: ExplainOptions) -> Explanation:
    estimate, session = _estimate(inquiries, options), inquiries[0].session
    session.config.say(estimate.sentence())
    # A program's tools act again in every run, so that needs a yes even under a cap.
    confirm_runs(session.origin, inquiries[0].plan, estimate.replays, options.get("yes", False))
    is_paid = any(inquiry.plan.paid for inquiry in inquiries)
    if is_paid and options.get("max_cost") is None and not options.get("yes"):
        raise Unconfirmed(
            "this search makes paid calls. To start it, give --max-cost USD, or --yes for no cap "
            "(in Python, max_cost= or yes=True)"
        )
    found: list[Explained] = []
    designs = {inquiry.session.origin.stored.id: inquiry.session.origin.design for inquiry in inquiries}
    calls_left = options.get("max_calls")
    for inquiry in inquiries:
        explained, stopped = await inquiry.explained(calls_left)
        found.append(explained)
        if stopped:
            stopped.results = Explanation(found, designs, options.get("where"))
            raise stopped
        if calls_left is not None:
            calls_left = max(calls_left - explained.calls, 0)
    return Explanation(found, designs, options.get("where"))
