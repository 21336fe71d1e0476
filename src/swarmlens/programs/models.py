"""Which model answers a program's request, and the most that it can write."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from swarmlens.core.validation import validate
from swarmlens.errors import InputError
from swarmlens.models.model import SAMPLING, Model
from swarmlens.models.routes import AS_REQUESTED
from swarmlens.programs.requests import EMBEDDINGS, ProgramRequest

TOKEN_CAP = 4_000
"""The cap on a judge's or a monitor's reply. It is never added to a program's own request."""
REACH = ("base_url", "key_env", "timeout", "price")
"""The options of a model that can be stated for a program. The others would change its requests."""

# The limits that OpenAI states for these models, whose requests most often come without a cap.
_LARGEST_OUTPUTS = {
    r"gpt-4o(-mini)?": 16_384,
    r"gpt-4\.1(-mini|-nano)?": 32_768,
    r"o1|o3(-mini)?|o4-mini": 100_000,
    r"gpt-5(\.[12])?(-mini|-nano)?": 128_000,
}


@cache
def largest_output(route: str) -> int | None:
    name = re.sub(r"^openai/|-20\d\d-\d\d-\d\d$", "", route.partition(":")[2])
    return next((tokens for pattern, tokens in _LARGEST_OUTPUTS.items() if re.fullmatch(pattern, name)), None)


def check_can_forward(model: Model) -> None:
    """Refuse options that would be reported with the results and never sent."""
    stated = [
        name
        for name in SAMPLING
        if name in model.identity and (name, model.identity[name]) != ("max_tokens", TOKEN_CAP)
    ]
    if stated:
        raise InputError(
            f"a program's requests keep their own {stated[0]}; to vary it, put {{{stated[0]}}} in the command and "
            "have the program read it"
        )


class Models:
    def __init__(self, options: Mapping[str, Mapping[str, Any]]) -> None:
        """`options` are those that the user has stated for models that the program names, by name."""
        self._options = options
        self._own: dict[tuple[str, str], Model] = {}

    def answering(self, request: ProgramRequest, seated: Model) -> Model:
        """Return the model in the agent's seat, or the request's own."""
        if seated.route == AS_REQUESTED or request.wire is EMBEDDINGS:
            return self._as_requested(request.model, seated)
        check_can_forward(seated)
        route, _, served = seated.route.partition(":")
        if route not in request.wire.routes:
            raise InputError(
                f"the program speaks {request.wire.name}, and {seated.name} does not; a request is never translated, "
                f"so name a model such as {request.wire.routes[0]}:{served}"
            )
        return seated

    def _as_requested(self, name: str, seated: Model) -> Model:
        if (name, seated.variant) not in self._own:
            # Another model's price says nothing of an embedding's, and a key goes only to its own kind of service.
            if seated.route == AS_REQUESTED:
                shared = set(REACH)
            else:
                shared = set(REACH) - {"price"} if seated.route.startswith(("openai:", "responses:")) else set()
            stated = seated.model_dump(include=shared, exclude_defaults=True) | dict(self._options.get(name, {}))
            self._own[name, seated.variant] = validate(
                Model, stated | {"name": name, "route": name, "max_tokens": TOKEN_CAP}
            )
        return self._own[name, seated.variant]
