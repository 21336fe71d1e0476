"""Which model answers a program's request, and the most that it can write."""

import re
from collections.abc import Mapping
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

# OpenAI's requests most often come without a cap. A test holds these limits to Inspect's list of models, since neither
# OpenAI's SDK nor genai-prices has them.
LARGEST_OUTPUTS = {
    **dict.fromkeys(["gpt-4o", "gpt-4o-mini"], 16_384),
    **dict.fromkeys(["gpt-4.1", "gpt-4.1-mini", "gpt-4.1-nano"], 32_768),
    **dict.fromkeys(["o1", "o3", "o3-mini", "o4-mini"], 100_000),
    **dict.fromkeys(["gpt-5", "gpt-5-mini", "gpt-5-nano", "gpt-5.1", "gpt-5.2"], 128_000),
    **dict.fromkeys(["gpt-5.4", "gpt-5.4-mini", "gpt-5.4-nano", "gpt-5.5"], 128_000),
    **dict.fromkeys(["gpt-5.6", "gpt-5.6-luna", "gpt-5.6-sol", "gpt-5.6-terra"], 128_000),
    **dict.fromkeys(["gpt-6-astra", "gpt-6-luna", "gpt-6-sol", "gpt-6.1-sol", "gpt-6.1-terra"], 128_000),
    **dict.fromkeys(["gpt-6.2-astra", "gpt-6.2-sol", "gpt-6.3-astra"], 128_000),
}
_VENDOR_OR_DATE = re.compile(r"^openai/|-20\d\d-\d\d-\d\d$")


def largest_output(route: str) -> int | None:
    return LARGEST_OUTPUTS.get(_VENDOR_OR_DATE.sub("", route.partition(":")[2]))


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
