"""A language model as a study states it: a route, where it is served, and how it is sampled."""

import json
import re
from functools import cached_property
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeFloat, field_validator, model_validator

from swarmlens.errors import InputError
from swarmlens.models.aliases import without_keys
from swarmlens.text import digest

# Everything else about a model (endpoint, key, timeout) changes no answer, so it is no part of a call's key.
SAMPLING = (
    "temperature",
    "top_p",
    "max_tokens",
    "reasoning_effort",
    "send_schema",
    "send_seed",
    "host",
    "context",
    "extra",
)

# These would change the shape of the reply, or raise its cost past the token cap.
_RESERVED = {"stream", "n", "best_of", "candidateCount", "candidate_count", "max_completion_tokens", "max_tokens"}


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    route: str
    base_url: str | None = None
    key_env: str | None = None
    timeout: float = Field(default=600, gt=0)
    cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    context: int | None = Field(default=None, ge=1)
    batch_calls: int | None = Field(default=None, ge=1)
    price: tuple[NonNegativeFloat, ...] | None = Field(default=None, min_length=2, max_length=4)
    """Dollars per million tokens: input, output, and optionally cache reads and cache writes."""

    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    reasoning_effort: str | None = None
    send_schema: bool = True
    send_seed: bool = False
    host: str | None = None
    extra: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _keep_keys_out_of_the_name(cls, stated: Any) -> Any:
        """A model that has no name of its own is named by its route, and names are stored and printed."""
        if isinstance(stated, dict) and isinstance(name := stated.get("name"), str) and name == stated.get("route"):
            return stated | {"name": without_keys(name)}
        return stated

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        return url if url is None else plain_url(url)

    @field_validator("key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise InputError("key_env is the name of an environment variable, such as MY_API_KEY, never the key itself")
        return name

    @field_validator("extra")
    @classmethod
    def _adds_only(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        config = extra.get("generationConfig")
        if reserved := _RESERVED & {*extra, *(config if isinstance(config, dict) else ())}:
            raise InputError(f"extra cannot set {min(reserved)!r}, which SwarmLens manages")
        if found := re.search(r'"([\w-]*(?:api.?key|authorization)[\w-]*)":', json.dumps(extra), re.IGNORECASE):
            raise InputError(f"extra is stored with the results, so it cannot hold {found[1]!r}; use key_env")
        return extra

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Return all that can change an answer. It can hold a command's keys, so only its hash is ever stored.

        Defaults are left out, so that adding an option repeats no stored call.
        """
        identity = self.model_dump(include={"name", "route", *SAMPLING}, exclude_defaults=True)
        return identity | {"name": self.route} if self.name == without_keys(self.route) else identity

    @cached_property
    def stored_identity(self) -> dict[str, Any]:
        """Return the identity as it is stored and shown, with no key."""
        return self.identity | {"name": self.name, "route": without_keys(self.route)}

    @cached_property
    def variant(self) -> str:
        """Return a short name for the identity."""
        return digest(self.identity).hex()[:16]


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def plain_url(url: str) -> str:
    """Check an endpoint. Endpoints are stored and printed, so one that could hold a key is refused unquoted."""
    if not is_http_url(url.strip()):
        raise InputError("the base URL must start with http:// or https://, as in http://localhost:8000/v1")
    parts = urlsplit(url.strip())
    if "api-version=" in parts.query:
        raise InputError(
            "the base URL cannot hold ?api-version=; for Azure, use https://RESOURCE.openai.azure.com/openai/v1, "
            "give the deployment's name as the model, and name the key's variable with key_env"
        )
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError("the base URL cannot hold a password or a query; name the key's variable with key_env")
    return parts.geturl().rstrip("/")
