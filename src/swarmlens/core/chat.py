"""An agent that remembers its conversation, and can use tools."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

from swarmlens.core.questions import Place, PlainText, Question, Response
from swarmlens.core.tools import Arguments, Tool, ToolError
from swarmlens.core.variables import KeywordView, to_json
from swarmlens.errors import InputError
from swarmlens.models.parsing import A
from swarmlens.models.request import ChatMessage, ToolCall
from swarmlens.text import quote

if TYPE_CHECKING:
    from swarmlens.core.group import Group

MAX_TOOL_CALLS = 1_000
MAX_RESULT_CHARACTERS = 1_000_000
NO_CALLS_LEFT = "You have no tool calls left for this question. Answer it now, without tools."
_NO_RESULT = "(no result)"


class Chat:
    """One agent's side of a trial. `Group.chat` makes one."""

    def __init__(
        self, group: "Group", agent: int, role: str | None, tools: Iterable[Callable[..., Any]], max_tool_calls: int
    ) -> None:
        if type(max_tool_calls) is not int or not 1 <= max_tool_calls <= MAX_TOOL_CALLS:
            raise InputError(f"max_tool_calls is a whole number from 1 to {MAX_TOOL_CALLS:,}, not {max_tool_calls!r}")
        described = list(map(Tool.of, tools))
        self.tools = {tool.spec.name: tool for tool in described}
        if len(self.tools) < len(described):
            raise InputError(f"two of agent {agent}'s tools have the same name")
        self.max_tool_calls = max_tool_calls
        self.messages: tuple[ChatMessage, ...] = ()
        """The conversation so far, when a language model has the seat."""
        self.instructions: set[str] = set()
        """What interceptors have told that model so far."""
        self.memory: dict[str, Any] = {}
        """Whatever a simulated agent wants to keep from one question to the next."""
        self.calls_made = 0
        """How many tool calls the current question has had."""
        self._group, self._agent, self._role = group, agent, role
        self._last_answer: list[Place] = []
        self._results: list[Place] = []
        self._is_asked = False

    @overload
    async def ask(self, step: int, form: type[A], kind: str = "turn", **seen: object) -> A | None: ...
    @overload
    async def ask(self, step: int, form: type[str] = str, kind: str = "turn", **seen: object) -> str | None: ...
    async def ask(self, step: int, form: type[Any] = str, kind: str = "turn", **seen: object) -> Any:
        """Ask as `ask` does, after all that this chat has been asked and has answered so far.

        The agent can call its tools before it answers. `seen` should hold only what is new.
        """
        with self._group.failures:
            if self._is_asked:
                raise InputError(f"agent {self._agent}'s chat is asked two questions at once; await one, then the next")
            question = self._group.question(self._agent, step, form, kind, self._role, seen)
            self._is_asked, self.calls_made, self._results = True, 0, []
            answer = await self._group.put(replace(question, chat=self))
            self._is_asked, self._last_answer = False, [question.place]
        return answer.text if isinstance(answer, PlainText) else answer

    def history(self) -> tuple[Place, ...]:
        """Return what the agent has just read here: its last answer, which stands for all before, and new results."""
        return (*self._last_answer, *self._results)

    def draw_for(self, question: Question) -> int:
        """Return the draw of the next call. A tool's result can bring the rest of a question into a patch's cone."""
        return self._group.current_draw() if question.draw == self._group.draw else question.draw

    async def use_tool(self, question: Question, call: ToolCall) -> ChatMessage:
        """Carry out one call, as two events of the trace, and return what the agent is told."""
        self.calls_made += 1
        agent, kind, step = question.place
        place = Place(agent, f"{kind}.{self.calls_made}.{call.name if call.name in self.tools else 'unknown'}", step)
        asking = replace(question, place=place, origin="tool call", chat=None, history=self.history())
        try:
            tool, arguments = self._read(call)
        except ToolError as error:
            await self._group.announce(replace(asking, response_model=Arguments), None)
            return await self._report(asking, call, str(error), is_error=True)
        allowed = await self._group.announce(replace(asking, response_model=tool.arguments_model), arguments)
        try:
            if allowed is None:
                raise ToolError("The call was not carried out.")
            result = await tool.run(allowed)
        except ToolError as error:
            return await self._report(asking, call, str(error), is_error=True)
        return await self._report(asking, call, result)

    def _read(self, call: ToolCall) -> tuple[Tool, Arguments]:
        if self.calls_made > self.max_tool_calls:
            raise ToolError(NO_CALLS_LEFT)
        if call.name not in self.tools:
            raise ToolError(f"There is no such tool. The tools are: {', '.join(self.tools)}.")
        return self.tools[call.name], self.tools[call.name].read(call.arguments)

    async def _report(self, asking: Question, call: ToolCall, result: object, is_error: bool = False) -> ChatMessage:
        """Show the agent a result. It passes the interceptors as a view, so they can take a message out of it."""

        async def write(question: Question) -> Response:
            shown = question.view.variables()["result"]
            text = shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
            if len(text) > MAX_RESULT_CHARACTERS:
                raise InputError(f"the tool {quote(call.name)} returned over {MAX_RESULT_CHARACTERS:,} characters")
            output = PlainText(text=text if text and shown is not None else _NO_RESULT)
            return Response(question, output, output)

        place = asking.place._replace(kind=f"{asking.place.kind}.result")
        view = KeywordView.at(place, {"result": to_json(result, self._group.source_of)})
        question = replace(
            asking, place=place, view=view, response_model=PlainText, origin="tool result", history=(asking.place,)
        )
        told = await self._group.intercept(question, write)
        self._results.append(place)
        text = str(told.text) if isinstance(told, PlainText) else _NO_RESULT
        return ChatMessage("tool", text, tool_call_id=call.id, is_error=is_error)
