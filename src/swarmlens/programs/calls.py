"""The calls of one run of a program. Each is a question that passes the interceptors, and then the journal."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from swarmlens.core.edits import Reseat
from swarmlens.core.generic_edits import Drop, GenericEdit, Replace
from swarmlens.core.group import Group
from swarmlens.core.model_agent import ModelAgent
from swarmlens.core.provenance import sources_in
from swarmlens.core.questions import Place, PlainText, Question, Response
from swarmlens.core.settings import Settings
from swarmlens.core.trace import in_words
from swarmlens.errors import InputError
from swarmlens.models.model import Model
from swarmlens.models.request import Forwarded, Request
from swarmlens.models.wire.common import count as count_tokens
from swarmlens.models.wire.incoming import UNSEEN_FILE_TOKENS
from swarmlens.programs.models import Models, largest_output
from swarmlens.programs.original import Original
from swarmlens.programs.places import Places
from swarmlens.programs.program import ROLE, Program
from swarmlens.programs.reads import UNREAD, Reads, changed_texts, said_in
from swarmlens.programs.record import CALL, EMBEDDING, CallNote
from swarmlens.programs.requests import EMBEDDINGS, ProgramRequest
from swarmlens.store.journal import Address, Reply
from swarmlens.text import brief

_LONGEST_LABEL = 40
PROBE_SECONDS = 1.0
"""How long a probe waits after a miss, for the calls that go with it and for a clock in a prompt to move on."""


class _StoredResponse(NamedTuple):
    """A reply that the service keeps, and that a later request can name in place of sending its history."""

    place: Place
    tokens: int
    holds: frozenset[Place]
    """The replies whose words it holds, its own among them."""


class Calls:
    def __init__(self, program: Program, group: Group, original: Original | None) -> None:
        self.notes: list[CallNote] = []
        self.ranks: dict[Place, float] = {}
        """The order of the transcript: that of the original where there is one, and otherwise that of arrival."""
        agents, places = (original.agents, original.places) if original else ({}, {})
        self.places = Places(program.agent_numbers, agents, places)
        self.matched: list[CallNote] = []
        """The calls of the original run that this one has made too."""
        self.models: dict[tuple[str, str], Model] = {}
        """Each model that answered, by the one that was asked for and its own name."""
        self.last_model: Model | None = None
        self.max_output = program.max_output or (original.record.max_output if original else None)
        self._program, self._group, self._original = program, group, original
        self._models, self._reads = Models(program.model_options), Reads()
        # A plain replay compares no reads, and finding them would take a quarter of its time.
        self._needs_reads = bool(group.interceptors) or not (original and original.only_checking)
        self._entries = {turn.place: entry for entry, turn in enumerate(original.record.turns)} if original else {}
        self._latest_rank = -1.0
        self._ended = 0
        self._missed: list[str] = []
        self._named: set[int] = set()
        self._has_diverged = False
        """Whether the program may have had a reply that the original run did not."""
        self._sent: set[tuple[str, int]] = set()
        self._stored: dict[str, _StoredResponse] = {}
        self._out_of_reach: set[tuple[Place, int]] = set()
        """Each reply that an agent read through the service's store, with that agent."""

    async def answer(self, request: ProgramRequest, count: int) -> Reply:
        """Return the reply to a request that has had `count` replies before."""
        recorded = await self._recorded(request, count)
        if request.wire is EMBEDDINGS:
            note = self._note(recorded.place if recorded else Place(0, EMBEDDING, len(self.notes)), request, count)
            reply = await self._send(request, note, recorded, self._seat(ROLE, -1), self._group.draw)
        else:
            question = self._question(request, recorded)
            note = self._note(question.place, request, count)
            reply = await self._ask(question, request, note, recorded)
        note.ended, self._ended = self._ended, self._ended + 1
        return reply

    async def _recorded(self, request: ProgramRequest, count: int) -> CallNote | None:
        """Return the same call of the original run. Until something has changed, there must be one."""
        if self._original is None:
            return None
        if recorded := self._original.find(request.hash, count):
            self.matched.append(recorded)
        elif not (self._has_diverged or self._program.may_vary):
            self._missed.append(request.hash)
            if self._original.is_probe:
                await asyncio.sleep(PROBE_SECONDS)
            raise self._original.missed(request, self.matched, self._missed)
        return recorded

    def _note(self, place: Place, request: ProgramRequest, count: int) -> CallNote:
        note = CallNote(place=place, sender=request.sender, request=request.hash, count=count, began=self._ended)
        note.agent, note.opens = request.agent, request.opens
        self.notes.append(note)
        return note

    def _question(self, request: ProgramRequest, recorded: CallNote | None) -> Question:
        incoming, group, agent = request.incoming, self._group, request.agent
        reads = self._reads.find(incoming) if self._needs_reads else []
        is_new = agent not in self.places.agents
        quotes = is_new and not request.name and any(incoming.slots[read.part].text in request.system for read in reads)
        place = self.places.take(agent, quotes, recorded.place if recorded else None)
        if place.agent not in self._named:
            self._named.add(place.agent)
            if label := request.name or _opening(request.system):
                group.name_agents({place.agent: label})
        self.ranks[place] = self._entries.get(place, self._latest_rank + 1e-6)
        self._latest_rank = max(self._latest_rank, self.ranks[place])
        history = self._reads.tool_calls_in(incoming, place.agent) if self._needs_reads else []
        if previous := self._stored.get(incoming.previous_response or ""):
            history.append(previous.place)
            self._out_of_reach.update((source, place.agent) for source in previous.holds)
        view = self._reads.view(incoming, reads, place.agent) if self._needs_reads else UNREAD
        return Question(ROLE, place, view, PlainText, group.seed, group.draw_at(place), history=tuple(history))

    async def _ask(
        self, question: Question, request: ProgramRequest, note: CallNote, recorded: CallNote | None
    ) -> Reply:
        answered: list[tuple[Response, Reply]] = []

        async def forward(asked: Question) -> Response:
            texts = changed_texts(asked.view, request.incoming) if self._group.interceptors else {}
            note.edited = bool(texts or asked.instructions)
            sent = request.edited(texts, asked.instructions) if note.edited else request
            agent = self._seat(asked.role, asked.place.agent)
            reply = await self._send(sent, note, recorded, agent, asked.draw)
            verdict = "answered" if reply.ending == "finished" else reply.ending
            agent.tally[f"{verdict}_replies"] += 1
            agent.client.judge(self.last_model or agent.model, verdict)
            output = said_in(reply) if reply.ending == "finished" or reply.text else None
            answered.append((Response(asked, output, output), reply))
            return answered[-1][0]

        group, place = self._group, question.place
        await group.intercept(question, forward)
        response = group.recorder.responses[place] if group.recorder else None
        assert response is not None
        reply = next((reply for made, reply in reversed(answered) if made.output == response.output), None)
        if reply is None:  # An interceptor has answered in the model's place.
            self._has_diverged = True
            text = response.output.text if isinstance(response.output, PlainText) else ""
            reply = Reply(text, "finished", json.dumps(request.wire.format.write_reply(text, request.body["model"])))
        if reply.ending != "finished":
            shown = response.delivered.model_dump() if response.delivered else None
            group.describe(place, in_words(shown), f"[{reply.ending.replace('_', ' ')}]")
        if self._needs_reads:
            self._reads.add_reply(place, reply, response.output, response.delivered)
        if request.wire.path == "/responses":
            self._note_stored(request, reply, response.question)
        return reply

    def _seat(self, role: str, agent: int) -> ModelAgent:
        seated = self._group.seat(role, agent)
        if not isinstance(seated, ModelAgent):
            raise InputError("only a language model can answer a program's requests")
        return seated

    async def _send(
        self, request: ProgramRequest, note: CallNote, recorded: CallNote | None, agent: ModelAgent, draw: int
    ) -> Reply:
        model = self._models.answering(request, agent.model)
        note.sent, note.draw, note.model = self._kind_of(request, note, recorded, draw), draw, model.name
        if not recorded or (recorded.sent, recorded.draw, recorded.model) != (note.sent, draw, model.name):
            self._has_diverged = True
        address = Address(self._group.seed, draw, note.place.agent, note.sent, note.place.step, 0)
        reply = await agent.client.generate(model, address, self._request(request, model), agent.trial_number)
        agent.tally["calls"] += 1
        self.models[request.model, model.name] = model
        if request.wire is not EMBEDDINGS:
            self.last_model = model
        return reply

    def _kind_of(self, request: ProgramRequest, note: CallNote, recorded: CallNote | None, draw: int) -> str:
        """Return the part of a call's address that tells it from the others of its seed and draw."""
        count = note.count
        kind = f"{CALL}.{request.hash}.{count}"
        if recorded and not (recorded.edited or note.edited):
            kind = recorded.sent or kind  # The original's hash may have held what is now ignored.
        # An edit can make two requests the same, and they still get separate answers.
        while (kind, draw) in self._sent:
            count += 1
            kind = f"{CALL}.{request.hash}.{count}"
        self._sent.add((kind, draw))
        return kind

    def _request(self, request: ProgramRequest, model: Model) -> Request:
        incoming, served_name = request.incoming, model.route.partition(":")[2]
        most_output = incoming.token_cap
        if most_output is None:
            most_output = self.max_output or largest_output(model.route)
        unseen = incoming.unseen_tokens
        if incoming.previous_response:
            previous = self._stored.get(incoming.previous_response)
            unseen += previous.tokens if previous else UNSEEN_FILE_TOKENS
        forwarded = Forwarded(
            options={"model": served_name, **incoming.options},
            body=request.to_send(served_name),
            headers=request.headers,
            is_embedding=request.wire is EMBEDDINGS,
            most_output=most_output and most_output * incoming.choices,
            unseen_tokens=unseen,
            unpriced=incoming.unpriced,
        )
        return Request(tuple(incoming.messages), tuple(incoming.tools), forwarded=forwarded)

    def _note_stored(self, request: ProgramRequest, reply: Reply, question: Question) -> None:
        with suppress(KeyError):  # A rejection has no id.
            body, previous = json.loads(reply.response), self._stored.get(request.incoming.previous_response or "")
            holds = frozenset([question.place, *sources_in(question.view), *(previous.holds if previous else ())])
            tokens = count_tokens(body, "usage", "total_tokens") or UNSEEN_FILE_TOKENS
            self._stored[str(body["id"])] = _StoredResponse(question.place, tokens, holds)

    def unapplied(self, settings: Settings) -> Iterator[str]:
        """Yield a sentence for each edit that could not do all that it says."""
        places = [note.place for note in self.notes if note.place.kind == CALL]
        for edit in settings.edits:
            if isinstance(edit, GenericEdit | Reseat) and not any(map(edit.target().matches, places)):
                yield f"{edit}: the program never made that call"
            elif isinstance(edit, Drop | Replace) and self._is_out_of_reach(edit):
                yield f"{edit}: a reader still had those words through previous_response_id, where no edit reaches"

    def _is_out_of_reach(self, edit: Drop | Replace) -> bool:
        if isinstance(edit, Drop):
            return any(edit.hides(source, reader) for source, reader in self._out_of_reach)
        return any(edit.hits(source) for source, _ in self._out_of_reach)


def _opening(system: str) -> str:
    """Return the first words of a system prompt, which name an agent that the program does not."""
    line = brief(system.encode(errors="replace").decode())
    return line if len(line) <= _LONGEST_LABEL else f"{line[:_LONGEST_LABEL].rstrip()}..."
