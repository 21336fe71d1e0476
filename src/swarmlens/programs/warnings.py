"""What a reader of a program's results must know about how its runs were read."""

from collections.abc import Iterator, Sequence

from swarmlens.core.results.samples import Sample
from swarmlens.programs.record import CALL, CallNote, ProgramRecord
from swarmlens.programs.requests import NAMED
from swarmlens.programs.settings import ProgramSettings

NAME_THEM = "name each with the header X-SwarmLens-Agent, or with /agents/NAME at the end of its base URL"


def warnings_about(samples: Sequence[Sample[ProgramSettings, ProgramRecord]]) -> Iterator[str]:
    trials = [trial for sample in samples for trial in sample.trials.values()]
    if unread := sum("unread" in trial for trial in trials):
        yield (
            f"WARNING: in {unread:,} of {len(trials):,} runs, the program printed an object that is no JSON or is not "
            "last, so its measures were not read. End the output with it, as print(json.dumps(result)) does."
        )
    if any(_may_merge_agents(next(iter(sample.records()))[1]) for sample in samples):
        yield (
            "WARNING: separate conversations have the same system prompt, or none, so they count as one agent. No "
            f"defence sees what that agent passes to itself. If they are several agents, {NAME_THEM}. If they are "
            "one, naming it ends this warning."
        )


def _may_merge_agents(record: ProgramRecord) -> bool:
    """Say whether an unnamed agent makes two calls at once, or is the only agent and starts several conversations."""
    calls = [note for note in record.calls if note.place.kind == CALL and not note.agent.startswith(NAMED)]
    if len(record.agents) == 1 and sum(note.opens for note in calls) > 1:
        return True
    latest: dict[str, CallNote] = {}
    for note in calls:
        if note.agent in latest and note.began <= latest[note.agent].ended:
            return True
        latest[note.agent] = note
    return False
