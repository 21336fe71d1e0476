"""A language model in a seat: prompt, call, run its tools, read its answer, and ask again if that is unreadable."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import count
from typing import Protocol

from swarmlens.core.prompts import Prompts
from swarmlens.core.questions import Agent, PlainText, Question
from swarmlens.models.model import Model
from swarmlens.models.parsing import Answer, Unreadable, described_schema_of, parse, parse_text, schema_of
from swarmlens.models.request import ChatMessage, Request, ToolSpec
from swarmlens.models.routes import route_class, route_of
from swarmlens.store.journal import Address, Reply

ATTEMPTS = 3
FAILURES = ("invalid_replies", "cut_off_replies", "refused_replies")
TALLIES = ("calls", "answered_replies", *FAILURES)
_NO_REPLY = ChatMessage("assistant", "(no reply)")
"""It stands in a history for a reply that failed or was empty, since services want turns to alternate."""


class Client(Protocol):
    """Where replies come from: the caller in a run, and a rehearsal in a dry run."""

    async def generate(self, model: Model, address: Address, request: Request, trial: int) -> Reply: ...

    def judge(self, model: Model, verdict: str) -> None:
        """Told how each question ended: answered, invalid, cut_off or refused."""


@dataclass
class ModelAgent(Agent):
    reads_prompts = True

    model: Model
    prompts: Prompts
    client: Client
    trial_number: int
    tally: Counter[str]
    attempts: int = ATTEMPTS

    async def answer(self, question: Question) -> Answer | None:
        chat, messages = question.chat, self._opening(question)
        answer, problem, failures = None, None, 0
        for number in count():
            request = self._request(question, messages, problem)
            draw = chat.draw_for(question) if chat else question.draw
            address = Address(question.seed, draw, *question.place, number)
            reply = await self.client.generate(self.model, address, request, self.trial_number)
            self.tally["calls"] += 1
            verdict: str = reply.ending
            if chat and chat.tools and reply.ending == "finished" and reply.tool_calls:
                was_over_limit = chat.calls_made > chat.max_tool_calls
                # One at a time, so that tools act in the order in which the model called them.
                results = [await chat.use_tool(question, call) for call in reply.tool_calls]
                messages, problem = (*request.messages, _remembered(reply), *results), None
                if not was_over_limit:
                    continue
                verdict = "invalid"  # It has been told to stop calling tools, and has not.
            elif reply.ending == "finished":
                try:
                    answer, verdict = _read(reply.text, question), "answered"
                except Unreadable as error:
                    problem, verdict = str(error), "invalid"
            self.tally[f"{verdict}_replies"] += 1
            failures += 1
            # A correction cannot lift a cap or a refusal; it would only pay for the same ending again.
            if verdict != "invalid" or failures == self.attempts:
                break
        self.client.judge(self.model, verdict)
        if chat:
            said = _remembered(reply._replace(tool_calls=()))
            chat.messages = (*messages, _NO_REPLY) if answer is None else (*request.messages, said)
        return answer

    def _opening(self, question: Question) -> tuple[ChatMessage, ...]:
        """Return the history with the new question after it."""
        chat, asked = question.chat, self.prompts.user_message(question.view)
        if chat and chat.tools and not route_class(self.model.route).takes_tools:
            route_of(self.model).check_takes_tools()
        new = [text for text in question.instructions if not (chat and text in chat.instructions)]
        if chat:
            chat.instructions.update(new)
        if chat and chat.messages:
            # A history is never rewritten, so that services can cache it. A later instruction goes with its question.
            return (*chat.messages, replace(asked, text="\n\n".join([*new, asked.text])))
        system = self.prompts.system(question.view)
        return ChatMessage("system", "\n\n".join([system, *new]).strip() if new else system), asked

    def _request(self, question: Question, messages: tuple[ChatMessage, ...], problem: str | None) -> Request:
        if problem is not None:
            retry, last = self.prompts.retry(question.view, problem), messages[-1]
            if last.role == "user":
                messages = (*messages[:-1], replace(last, text=f"{last.text}\n\n{retry}"))
            else:
                messages = (*messages, _NO_REPLY, ChatMessage("user", retry))
        chat, model = question.chat, question.response_model
        tools: tuple[ToolSpec, ...] = ()
        calls_left = 0
        if chat and chat.tools:
            tools = tuple(tool.spec for tool in chat.tools.values())
            calls_left = max(chat.max_tool_calls + 1 - chat.calls_made, 0)  # One more is told that it is too many.
        if model is PlainText:
            return Request(messages, tools, calls_left=calls_left)
        placeholder_fields = question.view.placeholder_fields
        return Request(messages, tools, schema_of(model), placeholder_fields, described_schema_of(model), calls_left)


def _read(text: str, question: Question) -> Answer:
    if question.response_model is not PlainText:
        return parse(text, question.response_model)
    # An agent that has acted through its tools may have nothing to add.
    if question.chat and question.chat.calls_made and not text.strip():
        return PlainText(text="")
    return PlainText(text=parse_text(text))


def _remembered(reply: Reply) -> ChatMessage:
    """Return a reply as its history holds it. A model is not trained to read its own `<think>` block again."""
    message = ChatMessage.from_reply(reply)
    text = message.text.rpartition("</think>")[2].strip().encode(errors="replace").decode()
    return replace(message, text=text) if text or message.tool_calls else _NO_REPLY
