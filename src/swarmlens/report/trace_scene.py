"""The data of the default replay, which draws who read whom. `web/trace.js` reads it."""

import json
from collections.abc import Collection

from swarmlens.core.trace import Event, Fields, Narration, Trace, in_words, runs_of, with_edit_noted

_Said = str | list[tuple[str, str]]
"""Prose, or the name and text of each field."""


def trace_scene(trace: Trace, belief: str | None) -> dict[str, object]:
    """Return each agent's name, the events, and the narration after the last of them."""
    abandoned = {switch.entry: switch.before for switch in trace.switches(belief)} if belief else {}
    names: dict[int, str] = {}
    events: list[object] = []
    narration: list[Narration] = []
    for item in trace.narrated():
        if isinstance(item, Narration):
            narration.append(item)
            continue
        agent = item.place.agent
        speaker = item.speaker or f"agent {agent}"
        said, rare = _contents(item, trace.private)
        rare["before"], narration = narration, []
        rare["abandoned"] = abandoned.get(item.entry)
        if names.setdefault(agent, speaker) != speaker:
            rare["speaker"] = speaker
        if item.origin != "agent":
            rare["origin"], rare["prompted"] = item.origin, item.prompt is not None
        if item.basis != "declared":
            rare["basis"] = item.basis
        events.append((item.entry, item.place, said, runs_of(item.reads), {k: v for k, v in rare.items() if v}))
    return {"names": sorted(names.items()), "events": events, "ending": narration, "logged": bool(trace.names)}


def _contents(event: Event, private: Collection[str]) -> tuple[_Said, dict[str, object]]:
    """Return what an event said in public, and whatever else there is to tell of it."""
    output, delivered, origin = event.output, event.delivered, event.origin
    hidden = [(name, _text(output[name])) for name in private if output and output.get(name)]
    rare: dict[str, object] = {"private": hidden, "remarks": event.remarks}
    if event.text != in_words(delivered, origin, private):  # The game has its own words for it.
        return event.text, rare
    if output != delivered:
        rare["remarks"] = event.remarks.replace(with_edit_noted("", output, delivered, origin, private), "").strip()
        rare["edited"] = [_said(output, event, private)]
    return _said(delivered, event, private), rare


def _said(fields: Fields | None, event: Event, private: Collection[str]) -> _Said:
    if fields is None:
        return in_words(None, event.origin)
    public = [(name, _text(value)) for name, value in fields.items() if name not in private]
    return public[0][1] if [name for name, _ in public] == ["text"] else public


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
