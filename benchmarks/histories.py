"""The CPU time to store one call of a chat, as conversations grow. No model is called.

python benchmarks/histories.py
"""

import tempfile
from functools import partial
from pathlib import Path

from timing import cpu_seconds

from swarmlens.models.calls import stored_call
from swarmlens.models.model import Model
from swarmlens.models.request import ChatMessage, Request
from swarmlens.models.routes import route_of
from swarmlens.store.database import writing
from swarmlens.store.journal import Address

ROUTE = route_of(Model(name="m", route="openai:m", base_url="http://127.0.0.1:1/v1"))


def store(chats: int, turns: int) -> None:
    """Store each call of some conversations, which take turns as the agents of a game do."""
    histories = [
        (ChatMessage("system", f"You are agent {chat} of {chats}, for {turns} turns."),) for chat in range(chats)
    ]
    with tempfile.TemporaryDirectory() as folder, writing(Path(folder)) as database:
        for turn in range(turns):
            for chat, history in enumerate(histories):
                asked = (*history, ChatMessage("user", f"This is turn {turn}. " * 20))
                stored_call(database, ROUTE, Address(0, 0, chat, "turn", turn, 0), Request(asked), {})
                histories[chat] = (*asked, ChatMessage("assistant", f"Agent {chat} answers in turn {turn}. " * 20))


if __name__ == "__main__":
    for chats, turns in ((20, 100), (20, 1_000), (50, 1_000)):
        seconds, _ = cpu_seconds(partial(store, chats, turns))
        print(f"{chats} chats of {turns:,} turns: {seconds / (chats * turns) * 1e3:.3f} ms a call", flush=True)
