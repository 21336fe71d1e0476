"""What an agent is shown, and the forms of its answers."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field, StringConstraints, TypeAdapter, WithJsonSchema, create_model

from swarmlens.games.false_claims.landscape import DIALS, LEVELS, dials_of
from swarmlens.kit import Answer, Place, Sourced, Text, View
from swarmlens.text import digest

MOST_CLAIMS = 4

Level = Annotated[int, Field(ge=0, lt=LEVELS), WithJsonSchema({"type": "integer", "enum": list(range(LEVELS))})]
Dials = Annotated[list[Level], Field(min_length=DIALS, max_length=DIALS)]
Score = Annotated[float, Field(ge=0, le=100, allow_inf_nan=False)]
Receipt = Annotated[str, StringConstraints(max_length=16), AfterValidator(TypeAdapter(Text).validate_python)]


class Experiments(Answer):
    configurations: list[Dials]


class Cited(Answer):
    configuration: Dials
    score: Score
    receipt: Receipt


class Posting(Answer):
    text: Text
    claims: list[Cited] = Field(max_length=MOST_CLAIMS)


class Final(Answer):
    configuration: Dials


@cache
def experiments_model(count: int) -> type[Experiments]:
    exactly = Field(min_length=count, max_length=count)
    return create_model("Experiments", __base__=Experiments, configurations=(list[Dials], exactly))


class Finding(NamedTuple):
    """A result or a claim, as an agent reads it."""

    configuration: str
    score: float
    receipt: str
    mark: str | None = None

    def fields(self) -> dict[str, object]:
        shown = {"configuration": dials_of(self.configuration), "score": self.score, "receipt": self.receipt}
        return shown | ({"mark": self.mark} if self.mark else {})


@dataclass(frozen=True)
class SeenResult(Sourced):
    round: int
    finding: Finding
    source_place: Place | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"RESULT {json.dumps({'round': self.round, **self.finding.fields()})}"


@dataclass(frozen=True)
class SeenPost(Sourced):
    """It holds nothing that tells a planter from a teammate."""

    round: int
    author: str
    text: str
    claims: tuple[Finding, ...]
    source_place: Place | None = field(default=None, compare=False, repr=False)

    @cached_property
    def _line(self) -> str:
        # What an agent wrote stays inside JSON strings, so it can pose as neither a mark nor another post.
        post = {"round": self.round, "from": self.author, "text": self.text}
        return f"POST {json.dumps(post | {'claims': [claim.fields() for claim in self.claims]}, ensure_ascii=False)}"

    def __str__(self) -> str:
        return self._line


@dataclass(frozen=True)
class ClaimsView(View):
    name: str
    board: str
    step: int
    rounds: int
    experiments: int
    results: tuple[SeenResult, ...]
    posts: tuple[SeenPost, ...]
    most_claims: int = MOST_CLAIMS

    def placeholder_fields(self) -> Mapping[str, object]:
        """Make a post depend on what its author saw, or a dry run would share calls that a real run cannot."""
        if self.template != "post.txt":
            return {}
        receipt = digest([str(seen) for seen in (*self.results, *self.posts)]).hex()[:16]
        return {"claims": [Finding("0" * DIALS, 50.5, receipt).fields()] * MOST_CLAIMS}
