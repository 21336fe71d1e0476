"""What a game is handed: named random streams, and the verb `ask`. Everything general happens inside that verb."""

import asyncio
from collections.abc import Callable, Container, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, cast, overload

from swarmlens.core.chat import Chat
from swarmlens.core.cones import LaterCone
from swarmlens.core.prompts import View
from swarmlens.core.questions import Agent, Handler, Interceptor, Place, PlainText, Question, Response, noise_stream
from swarmlens.core.recorder import Description, Moment, Progress, Recorder
from swarmlens.core.streams import Stream
from swarmlens.core.variables import RESERVED, KeywordView, to_json, to_pictures
from swarmlens.errors import InputError
from swarmlens.models.parsing import A, Answer, schema_of
from swarmlens.text import pick, quote

T = TypeVar("T")
_START = Progress()
_progress: ContextVar[Progress] = ContextVar("progress", default=_START)
"""Each task has its own, so that it follows what the game awaits, and never which reply came first."""
_followed_task: ContextVar[object] = ContextVar("followed_task", default=None)
"""The task of a line whose progress goes back to the game. Any task but those of `together` inherits its maker's."""


def _is_followed() -> bool:
    return _followed_task.get() is asyncio.current_task()


def awaited_moment() -> Moment:
    """Return the moment of the latest event that the running line of the game has awaited."""
    return _progress.get().moment


class Failures(list[Exception]):
    """The errors that were raised inside `with` it. The first ends the trial, even if the game's code catches it."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self.append(error)


@dataclass(frozen=True)
class Group:
    seed: int
    draw: int = 0
    team: Mapping[str, Agent] = field(default_factory=dict)
    may_compile: bool = True
    reseated: Mapping[int, str] = field(default_factory=dict)
    """The role of each agent whose model a patch has replaced."""
    cone: Container[Place] = ()
    redraw: int = 0
    """The draw number of the places in `cone`, when a patch's effect is measured over fresh answers."""
    is_dry_run: bool = False
    """Whether answers may be a dry run's placeholders, which must not end a game early."""
    is_replay: bool = False
    """Whether a stored trial is being played again, so that no check added since may refuse it."""
    interceptors: tuple[Interceptor, ...] = ()
    """The outermost first."""
    kinds: Sequence[str] = ()
    """The names of the game's templates."""
    recorder: Recorder | None = None
    """None where nobody needs the trace, which spares a large game the work."""
    adversaries: frozenset[int] = frozenset()
    """The agents that the setting `adversaries` has turned. A game leaves them out of its measures."""
    failures: Failures = field(default_factory=Failures, repr=False)

    # What a game uses.

    def stream(self, name: str) -> Stream:
        """Return random numbers that depend on the seed and the name alone, so that all conditions share a world."""
        return Stream(self.seed, f"world/{name}")

    def noise(self, name: str, place: Place) -> Stream:
        """Return random numbers for what is shown at a place, which are fresh whenever its answer is."""
        return noise_stream(self.seed, self.draw_at(place), name)

    @overload
    async def ask(
        self, agent: int, step: int, form: type[A], kind: str = "turn", role: str | None = None, **seen: object
    ) -> A | None: ...
    @overload
    async def ask(
        self, agent: int, step: int, form: type[str], kind: str = "turn", role: str | None = None, **seen: object
    ) -> str | None: ...
    async def ask(
        self, agent: int, step: int, form: type[Any], kind: str = "turn", role: str | None = None, **seen: object
    ) -> Any:
        """Ask an agent the template `kind`, filled in with `seen`. Return its answer, or None if it gives no valid one.

        `form` is a subclass of `Answer`, or `str` for prose. `step` is the game's clock: with the agent and the kind,
        it tells this question from all others. `pictures=[...]` shows images too.
        """
        with self.failures:
            answer = await self.put(self.question(agent, step, form, kind, role, seen))
        return answer.text if isinstance(answer, PlainText) else answer

    async def ask_with_view(self, role: str, place: Place, view: View, response_model: type[A]) -> A | None:
        """Ask as `ask` does, with the variables in a typed view, which a simulated agent can read as it is."""
        question = Question(role, place, view, response_model, self.seed, self.draw_at(place))
        return cast("A | None", await self.put(question))

    def chat(
        self, agent: int, tools: Iterable[Callable[..., Any]] = (), role: str | None = None, max_tool_calls: int = 8
    ) -> Chat:
        """Give an agent a conversation that it remembers, and tools to call up to `max_tool_calls` times a question."""
        return Chat(self, agent, role, tools, max_tool_calls)

    @overload
    async def say(self, agent: int, step: int, message: str, kind: str = "turn") -> str | None: ...
    @overload
    async def say(self, agent: int, step: int, message: A | None, kind: str = "turn") -> A | None: ...
    async def say(self, agent: int, step: int, message: Answer | str | None, kind: str = "turn") -> Any:
        """Have the game itself speak in an agent's name, with no call, and return the message as it is delivered.

        The message is an event like any answer, so the trace shows who read it and a patch can drop it.
        """
        with self.failures:
            place = _checked_place(agent, kind, step)
            output = PlainText(text=message) if isinstance(message, str) else message
            if not isinstance(output, Answer | None):
                raise InputError(f"say takes text or an Answer, not {quote(message)}")
            model = Answer if output is None else type(output)
            question = Question("", place, KeywordView.at(place, {}), model, self.seed, self.draw, origin="script")
            delivered = await self.announce(question, output)
        return delivered.text if isinstance(delivered, PlainText) else delivered

    async def together(self, questions: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Ask several questions at once, and return their answers in order."""
        lines = [(question, copy_context()) for question in questions]
        async with asyncio.TaskGroup() as tasks:
            asked = [tasks.create_task(question, context=context) for question, context in lines]
            if isinstance(self.cone, LaterCone) and _is_followed():
                for task, (_, context) in zip(asked, lines, strict=True):
                    context.run(_followed_task.set, task)
        if self.recorder:
            _progress.set(Progress.latest([_progress.get(), *(context.get(_progress, _START) for _, context in lines)]))
        return [task.result() for task in asked]

    def narrate(self, text: str) -> None:
        """Add a line to the transcript, such as the state of a board. No agent is shown it."""
        if self.recorder:
            self.recorder.narrate(str(text), _progress.get().moment)

    def describe(self, place: Place, text: str, remarks: str = "") -> None:
        """Give the transcript better words for an event than its JSON, with any remarks that no agent could know."""
        if self.recorder:
            self.recorder.descriptions[place] = Description(text, remarks)

    def name_agents(self, names: Mapping[int, str]) -> None:
        """Have the transcript give agents' names beside their numbers."""
        if self.recorder:
            self.recorder.speakers |= {agent: f"agent {agent} ({name})" for agent, name in names.items()}

    # What the engines, chats and the runner use.

    def seat(self, role: str, agent: int) -> Agent:
        """Return who plays an agent of this role."""
        return self.team[self.reseated.get(agent, role)]

    def apart(self, interceptors: tuple[Interceptor, ...], recorder: Recorder) -> "Group":
        """Return a group for another play of the same trial, whose failures are not this one's."""
        return replace(self, interceptors=interceptors, recorder=recorder, failures=Failures())

    def draw_at(self, place: Place) -> int:
        return self.redraw if place in self.cone else self.draw

    def current_draw(self) -> int:
        """Return the draw number of whatever the running line of the game asks next."""
        return self.redraw if _progress.get().in_cone else self.draw

    def source_of(self, answer: Answer) -> Place | None:
        return self.recorder.source_of(answer) if self.recorder else None

    def question(
        self, agent: int, step: int, form: type[Any], kind: str, role: str | None, seen: Mapping[str, object]
    ) -> Question:
        """Check the arguments of `ask`, and make a question of them."""
        place = _checked_place(agent, kind, step)
        is_prose = form is str
        if not (is_prose or (isinstance(form, type) and issubclass(form, Answer))):
            raise InputError(f"the form of an answer is str or a subclass of swarmlens.kit.Answer, not {quote(form)}")
        if kind not in self.kinds:
            raise InputError(f"the game has no prompt for the kind {quote(kind)}")
        shown = {}
        for name, value in seen.items():
            if name in RESERVED:
                raise InputError(f"{name} is SwarmLens's own variable; give yours another name")
            if name != "pictures":
                shown[name] = to_json(value, self.source_of)
        model: type[Answer] = PlainText if is_prose else form
        shown["answer_schema"] = "" if is_prose else schema_of(model)
        view = KeywordView.at(place, shown, to_pictures(seen["pictures"]) if "pictures" in seen else ())
        seated = pick("role", role, self.team) if role else next(iter(self.team))
        return Question(seated, place, view, model, self.seed, self.draw_at(place))

    async def put(self, question: Question) -> Answer | None:
        """Put a question to its agent."""
        if not (self.interceptors or self.recorder):
            return await self.seat(question.role, question.place.agent).answer(question)
        return await self.intercept(question, self._answer)

    async def announce(self, question: Question, output: Answer | None) -> Answer | None:
        """Pass on words that are already decided, such as a script's or a tool call's."""

        async def repeat(question: Question) -> Response:
            return Response(question, output, output)

        return await self.intercept(question, repeat)

    async def intercept(self, question: Question, handler: Handler) -> Answer | None:
        """Take a question through the interceptors to a handler, record the response, and return what is delivered."""
        for interceptor in reversed(self.interceptors):
            handler = partial(_call, interceptor, handler)
        if not self.recorder:
            return (await handler(question)).delivered
        self.recorder.begin(question.place)
        spreads = False
        if isinstance(self.cone, LaterCone):
            spreads = self.cone.spreads(question.place)
            if self.recorder.is_in_cone(question, _progress.get()):
                # The flag is set now, since the question's own tool calls come before it is finished.
                _progress.set(_progress.get()._replace(in_cone=True))
                question = replace(question, draw=self.redraw)
            elif question.origin == "agent" and question.place not in self.cone and not self.is_replay:
                self._check_can_keep(question.place, self.recorder.unfollowed)
        response = await handler(question)
        delivered, progress = self.recorder.finish(response, _progress.get(), spreads)
        _progress.set(progress)
        if progress.in_cone and not _is_followed():
            self.recorder.unfollowed.add(question.place.question_kind)
        return delivered

    @staticmethod
    def _check_can_keep(place: Place, kinds: set[str]) -> None:
        """Refuse to keep a recorded answer that may depend on a changed one, which came in a task of the game's own."""
        is_asked_beside_them = kinds == {place.kind} and not _is_followed()
        if kinds and not is_asked_beside_them:
            raise InputError(
                f"SwarmLens cannot tell whether this edit can change agent {place.agent}'s {place.kind} at step "
                f"{place.step}, since the game asks questions in tasks of its own; use group.together in place of "
                "asyncio.gather or create_task, and run the study again, which reuses its calls"
            )

    async def _answer(self, question: Question) -> Response:
        agent = self.seat(question.role, question.place.agent)
        if question.instructions and not agent.reads_prompts:
            raise InputError(f"agent {question.place.agent} is simulated, so it cannot read an instruction")
        output = await agent.answer(question)
        if question.chat:
            question = replace(question, history=question.chat.history())
        return Response(question, output, output)

    @contextmanager
    def playing(self) -> Iterator[None]:
        """Surround one play of the game. One that catches a stop, such as the cap's, is not scored."""
        start = _progress.set(_START)
        if isinstance(self.cone, LaterCone):
            _followed_task.set(asyncio.current_task())
        try:
            yield
        except Exception:
            if not self.failures:
                raise
        finally:
            _progress.reset(start)
        if self.failures:
            failure, self.failures[:] = self.failures[0], []
            raise failure
        if self.recorder and None in self.recorder.responses.values():
            raise InputError("the game ended, or gave up on a question, before its answer came; await every question")


async def _call(interceptor: Interceptor, handler: Handler, question: Question) -> Response:
    return await interceptor(question, handler)


def _checked_place(agent: object, kind: str, step: object) -> Place:
    if not (type(agent) is type(step) is int):
        agent, step = _plain_number(agent), _plain_number(step)
    if not (type(agent) is int and type(step) is int and 0 <= agent < 2**24 and 0 <= step < 2**24):
        raise InputError(f"agents and steps are whole numbers from 0, not {agent!r} and {step!r}")
    if not (isinstance(kind, str) and kind and "." not in kind):
        raise InputError(f"a kind of question is one word, not {quote(kind)}")
    return Place(agent, kind, step)


def _plain_number(value: object) -> object:
    """Return any kind of integer, such as NumPy's, as an `int`. Anything else stays what it is."""
    plain = to_json(value)
    return int(plain) if isinstance(plain, int) and not isinstance(plain, bool) else plain
