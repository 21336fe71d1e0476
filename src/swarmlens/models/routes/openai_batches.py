"""OpenAI's batch service."""

import io
import json
from urllib.parse import quote

import aiohttp

from swarmlens.errors import Stopped
from swarmlens.models.retries import Transient
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.batch import BatchDesk, Outcome
from swarmlens.models.routes.transport import Response
from swarmlens.models.wire.common import count
from swarmlens.store.batches import Batch
from swarmlens.text import brief


class OpenAIBatches(BatchDesk):
    path = "/batches"
    cursor = "after"
    most_calls = 50_000

    async def order(self, batch: Batch, entries: dict[str, str]) -> object:
        url = f"/v1{self.route.path}"
        lines = (
            f'{{"custom_id":"{name}","method":"POST","url":"{url}","body":{body}}}\n' for name, body in entries.items()
        )
        response_model = aiohttp.FormData({"purpose": "batch"})
        response_model.add_field("file", io.BytesIO("".join(lines).encode()), filename=f"swarmlens-{batch.token}.jsonl")
        file = (await self.fetch("/files", response_model))["id"]
        return {
            "input_file_id": file,
            "endpoint": url,
            "completion_window": "24h",
            "metadata": {"swarmlens": batch.token},
        }

    def created(self, listed: Json) -> float:
        return float(listed["created_at"])

    async def is_ours(self, listed: Json, batch: Batch, names: list[str]) -> bool:
        return (listed.get("metadata") or {}).get("swarmlens") == batch.token

    async def outcomes(self, state: Json, names: list[str]) -> dict[str, Outcome] | None:
        status = state["status"]
        if status not in ("completed", "expired", "cancelled", "failed"):
            return None
        unanswered: Exception = self.cancelled() if status == "cancelled" else Transient("the batch did not answer it")
        if status == "failed":
            advice = "; send fewer at once with --set batch_calls=N" * ("token_limit_exceeded" in str(state))
            unanswered = Stopped(f"the batch {brief(state['id'])} failed: {brief(state.get('errors'))}{advice}")

        def outcome_of(line: Json) -> Outcome:
            reply = line.get("response")
            return Response(int(reply["status_code"]), json.dumps(reply["body"])) if reply else unanswered

        outcomes: dict[str, Outcome] = {}
        for file in filter(None, (state.get("output_file_id"), state.get("error_file_id"))):
            outcomes |= await self.results(f"/files/{quote(file)}/content", outcome_of)
        # A batch that ended early need not list the rest, but only once its replies are in hand are they the rest.
        replies = sum(isinstance(outcome, Response) for outcome in outcomes.values())
        if status != "completed" and replies >= max(
            count(state, "request_counts", "completed"), bool(state.get("output_file_id"))
        ):
            return dict.fromkeys(names, unanswered) | outcomes
        return outcomes
