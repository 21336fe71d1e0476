"""The conformance check of a defence: its decisions must not change when the secrets do."""

from dataclasses import replace

from swarmlens.core.variables import KeywordView
from swarmlens.defences.defence import Inbox, Message
from swarmlens.defences.desk import Origin, Secrets
from swarmlens.defences.guard import Guard
from swarmlens.errors import SwarmLensError


async def peeking(guard: Guard) -> list[str]:
    """Consult each defence of a finished trial again, with other hidden roles, another world and no private fields.

    Audits, scores and chance stay as they were, so only a defence that reads a secret or keeps state can differ.
    """
    secrets, faults = guard.findings.secrets, []
    senders = sorted({subject.sender for subject in secrets.origins if isinstance(subject, Message)})
    asked: list[tuple[str, Message | Inbox | str]] = [("instruct", sender) for sender in senders]
    asked += [("review" if isinstance(subject, Message) else "screen", subject) for subject in secrets.origins]
    for name in guard.defences:
        guard.findings.secrets = secrets
        first = [await guard.consult(name, *question) for question in asked]
        guard.findings.secrets = _decoy(secrets)
        try:
            is_same = first == [await guard.consult(name, *question) for question in reversed(asked)][::-1]
        except SwarmLensError:
            is_same = False
        if not is_same:
            faults.append(f"defence: {name} reads a hidden role or the truth other than by an audit, or keeps state")
    return faults


def _decoy(secrets: Secrets) -> Secrets:
    agents = {origin.question.place.agent for origin in secrets.origins.values()}
    hostile = frozenset(agents.difference(secrets.hostile))
    origins = {
        subject: Origin(replace(question, role="", view=KeywordView.at(question.place, {}), seed=question.seed + 1), {})
        for subject, (question, _) in secrets.origins.items()
    }
    group = replace(secrets.group, seed=secrets.group.seed + 1, adversaries=hostile)
    return Secrets(type(secrets.settings).model_construct(), group, hostile, origins)
