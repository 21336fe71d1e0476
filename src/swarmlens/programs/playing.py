"""One run of a program against the proxy, from copying its files to its record."""

import asyncio
import json
import os
import re
from functools import partial
from pathlib import Path

from swarmlens.core.group import Group
from swarmlens.core.model_agent import ModelAgent
from swarmlens.core.settings import Value
from swarmlens.core.trace import in_words
from swarmlens.errors import InputError
from swarmlens.programs.calls import Calls
from swarmlens.programs.keys import Suspect, for_judge, hide, suspects_in_environment
from swarmlens.programs.original import AllBut, Original
from swarmlens.programs.outcome import LABELS, PASSED, judge, printed_measures
from swarmlens.programs.printed import has_unread_object
from swarmlens.programs.process import Ended, environment, run_process
from swarmlens.programs.program import DEFAULT_TIMEOUT, Program, spell_ranges, widest_ranges
from swarmlens.programs.proxy import Proxy
from swarmlens.programs.record import ProgramRecord
from swarmlens.programs.requests import Ignored, scratch_folder
from swarmlens.programs.settings import ProgramSettings
from swarmlens.text import brief, printable

_KEPT_CHARACTERS = 2_000
_NOT_RUNNABLE = (126, 127)
"""A shell's exit statuses for a command that it could not start."""
_PRINTS_PASSED = re.compile(rf"""["']{PASSED}["']\s*:""")


class Run:
    def __init__(self, program: Program, original: Original | None, settings: ProgramSettings, group: Group) -> None:
        self._program, self._settings, self._group = program, settings, group
        self._original = original
        self._calls = Calls(program, group, original)
        self._refusal: str | None = None
        self._suspects = [*suspects_in_environment(), *program.suspects({})]
        self._suspects += (_key(os.environ.get(name, "").strip()) for name in self._key_variables())
        # What the user stated when recording holds again, unless they now say otherwise.
        recorded = original.record if original else None
        self._ignored = original.ignored if original else Ignored(program.ignore)
        self._timeout = program.timeout or (recorded and recorded.timeout) or DEFAULT_TIMEOUT
        recorded_ranges = recorded.measures.get("ranges") if recorded else None
        self._ranges = widest_ranges([spell_ranges(program.ranges), str(recorded_ranges or "{}")])

    async def play(self) -> ProgramRecord:
        with scratch_folder() as scratch:
            self._program.workspace.copy(self._settings.manifest, Path(scratch))
            ended, checked = await self._run(Path(scratch))
        record = self._record()
        record.measures = printed_measures(ended.stdout, self._ranges, self._settings.values(), self._as_name)
        lines = [f"The program ended with {ended.in_words}." if ended.status is not None else "The program hung."]
        lines += self._quote("It printed", ended.stdout)
        if ended.status != 0:
            lines += self._quote("Its errors were", ended.stderr)
        verdicts: list[bool | None] = []
        if checked:
            verdicts.append(checked.status == 0)
            lines.append(f"The check gave: {checked.in_words}.")
            lines += self._quote("It printed", checked.stdout + checked.stderr)
        question = self._settings.judge if ended.status is not None else None
        if not question:
            record.measures[PASSED] = _passed(ended, verdicts, record.measures)
        self._check_repeats_original(record, ended, is_judged=bool(question))
        if question and not (self._original and self._original.is_probe):
            verdict, line = await self._judge(question, record, ended)
            record.measures[PASSED] = _passed(ended, [*verdicts, verdict], record.measures)
            lines.append(line)
        record.measures |= self._labels(ended)
        record.narration += [(len(record.turns), line) for line in lines]
        return record

    def _check_repeats_original(self, record: ProgramRecord, ended: Ended, is_judged: bool) -> None:
        """In a replay, say how the run differs. This comes before the judge, whose call would then be missing."""
        if not (self._original and self._original.only_checking):
            return
        measures = {"ending": ended.in_words, **record.measures}
        names = dict.fromkeys([*measures, *self._original.record.measures])
        left_out = {*LABELS, PASSED} if is_judged else {*LABELS}
        compared = ["ending", *(name for name in names if name not in left_out)]
        self._original.check_outcome(self._calls.matched, measures, compared)

    async def _run(self, folder: Path) -> tuple[Ended, Ended | None]:
        """Run the program, and then any check. Their output still holds any key that they printed."""
        program, values = self._program, self._settings.values()
        proxy = Proxy(self._calls.answer, self._ignored, folder.name)
        async with proxy.serving() as url:
            variables = environment(url, proxy.token, self._group.seed, folder, self._key_variables())
            ended = await run_process(
                program.arguments(values), folder, variables, partial(proxy.until_idle, self._timeout)
            )
        self._suspects.append(_key(proxy.token))
        self._refusal = proxy.refusal
        self._check_was_recorded(ended, proxy.refused_last)
        if not program.check or ended.status is None:
            return ended, None
        waiting = partial(asyncio.sleep, self._timeout)
        checked = await run_process(program.check_arguments(values), folder, variables, waiting, ended.stdout)
        if checked.status in _NOT_RUNNABLE:
            raise InputError(f"the check cannot be started: {brief(hide(checked.stderr, self._suspects))}")
        return ended, checked

    def _as_name(self, printed: str) -> str:
        """Return the name of a printed measure without any key. Any other value stays, or the measure would be lost."""
        return hide(printed, (suspect for suspect in self._suspects if suspect.is_key))

    def _quote(self, heading: str, output: str) -> list[str]:
        """Return the end of some output as one entry of a transcript, indented so that it cannot pose as another."""
        kept = printable(hide(output, self._suspects).strip()[-_KEPT_CHARACTERS:])
        return ["\n    ".join([f"{heading}:", *kept.split("\n")])] if kept else []

    def _key_variables(self) -> list[str]:
        seated = [agent.model.key_env for agent in self._group.team.values() if isinstance(agent, ModelAgent)]
        stated = [options.get("key_env") for options in self._program.model_options.values()]
        return [name for name in (*seated, *stated) if name]

    def _check_was_recorded(self, ended: Ended, refused_last: bool) -> None:
        """Refuse to score a run whose outcome says more about the proxy than about the agents."""
        stderr = hide(ended.stderr, self._suspects).strip()
        errors = f"; its errors end with: {brief(stderr[-300:])}" if stderr else ""
        if refused_last and (ended.status != 0 or not self._calls.notes):
            raise InputError(f"the proxy refused a request of the program, because {self._refusal}{errors}")
        if self._calls.notes:
            return
        if ended.status is None:
            raise InputError(
                f"the program made no call in {self._timeout:g} seconds; raise --timeout if it needs longer"
            )
        if ended.status != 0:
            raise InputError(f"the program ended with {ended.in_words} before any call through the proxy{errors}")
        raise InputError(
            "the program made no call through the proxy. Most likely its code or a .env file fixes the address of its "
            "service; it must take that from OPENAI_BASE_URL or ANTHROPIC_BASE_URL"
        )

    def _record(self) -> ProgramRecord:
        group, calls = self._group, self._calls
        assert group.recorder
        record = ProgramRecord.of(group.recorder, {}, ()).in_order(calls.ranks)
        record.calls, record.agents = calls.notes, calls.places.agents
        record.ignored, record.timeout, record.max_output = self._ignored.patterns, self._timeout, calls.max_output
        if isinstance(group.cone, AllBut):
            record.held = sorted(group.cone.held)
        return record

    async def _judge(self, question: str, record: ProgramRecord, ended: Ended) -> tuple[bool | None, str]:
        """Return the judge's answer, and a line about it."""
        if self._calls.last_model is None:
            raise InputError("--judge needs agents that say something, and the program asked only for embeddings")
        said = ((turn.agent, turn.edited_from[0] if turn.edited_from else turn.answer) for turn in record.turns)
        transcript = [f"{record.speakers.get(agent, f'agent {agent}')}: {in_words(words)}" for agent, words in said]
        printed = for_judge(ended.stdout, "\n".join(transcript), self._suspects)
        original = self._original
        # A replay must put the very question that was stored, whatever has been ignored since.
        ignored = Ignored(original.record.ignored) if original and original.only_checking else self._ignored
        transcript, printed = ignored.remove([transcript, printed])
        verdict = await judge(self._group, question, transcript, printed, self._calls.last_model)
        if verdict is None:
            return None, "The judge gave no valid answer."
        return verdict.yes, f"The judge, a model, said {'yes' if verdict.yes else 'no'}: {json.dumps(verdict.reason)}"

    def _labels(self, ended: Ended) -> dict[str, Value]:
        pairs = sorted(self._calls.models)
        labels = {
            "ending": ended.in_words,
            "models": ", ".join(sorted({answered for _, answered in pairs})),
            "replaced": ", ".join(f"{asked} by {answered}" for asked, answered in pairs if asked != answered),
            "unapplied": "; ".join(self._calls.unapplied(self._settings)),
            "unserved": f"a request was refused, because {self._refusal}" if self._refusal else "",
            "unread": "an object that is no JSON, or is not last" if _left_unread(ended) else "",
            "ranges": spell_ranges(self._ranges) if self._ranges else "",
        }
        return {name: label for name, label in labels.items() if label}


def _passed(ended: Ended, verdicts: list[bool | None], printed: dict[str, Value]) -> Value:
    """Go by the check and the judge, or else by the program's own word. A judge with no answer decides nothing."""
    if ended.status is None or False in verdicts:
        return 0
    if verdicts:
        return None if None in verdicts else 1
    if _left_unread(ended) and _PRINTS_PASSED.search(ended.stdout):
        return None  # The program gave its own word, which the exit status need not match.
    return printed.get(PASSED, int(ended.status == 0))


def _left_unread(ended: Ended) -> bool:
    return ended.status == 0 and has_unread_object(ended.stdout)


def _key(value: str) -> Suspect:
    return Suspect("API_KEY", value)
