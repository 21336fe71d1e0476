"""Anthropic's batch service."""

import json
from datetime import datetime
from urllib.parse import quote

from swarmlens.models.retries import Transient
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.batch import BatchDesk, Outcome
from swarmlens.models.routes.transport import Response
from swarmlens.store.batches import Batch

# A failed request has only its error's type. Any other type is the service's own fault.
_STATUS = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}


class AnthropicBatches(BatchDesk):
    path = "/v1/messages/batches"
    cursor = "after_id"
    most_calls = 100_000

    async def order(self, batch: Batch, entries: dict[str, str]) -> object:
        return {"requests": [{"custom_id": name, "params": json.loads(body)} for name, body in entries.items()]}

    def created(self, listed: Json) -> float:
        return datetime.fromisoformat(listed["created_at"]).timestamp()

    async def is_ours(self, listed: Json, batch: Batch, names: list[str]) -> bool:
        """A listing has no field of ours, so a batch of the right size is known only by the names in its results."""
        return sum(listed["request_counts"].values()) == len(names) and names[0] in await self.ended(
            listed["id"], names
        )

    async def outcomes(self, state: Json, names: list[str]) -> dict[str, Outcome] | None:
        if state["processing_status"] != "ended":
            return None
        # The path is built here, since following `results_url` could send the key to another host.
        return await self.results(
            f"{self.path}/{quote(state['id'])}/results", lambda line: self._outcome(line["result"])
        )

    def _outcome(self, result: Json) -> Outcome:
        if result["type"] == "succeeded":
            return Response(200, json.dumps(result["message"]))
        if result["type"] == "errored":
            error = result["error"].get("error", result["error"])
            return Response(_STATUS.get(error.get("type"), 500), json.dumps({"error": error}))
        return self.cancelled() if result["type"] == "canceled" else Transient("the batch did not answer it")
