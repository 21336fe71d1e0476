"""What a service's errors mean: one call's failure, a reason to stop, or a reason to wait."""

import json

import pytest
from aiohttp import web
from services import ROUTES, answer_to, pack
from standin import StandIn, by_request, completion, failure

import swarmlens

PAID = {"price": (2.5, 100), "max_tokens": 100, "max_cost": 10}
OVERFLOW = "This model's maximum context length is 4096 tokens. However, you requested 4611 tokens."


def is_control(body):
    return "only a test of the connection" in json.dumps(body)


def counts(results):
    return results.summary.select("refused_replies", "answered_replies").row(0)


class Poisoned:
    """Picks out the n-th distinct request that is no control, now and whenever it comes again."""

    def __init__(self, number):
        self.number, self.seen = number, []

    def __call__(self, body):
        if is_control(body):
            return False
        body = {**body, "provider": None}  # OpenRouter's host is filled in once one has answered.
        if body not in self.seen:
            self.seen.append(body)
        return self.seen.index(body) == self.number


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("number", [0, 9])
def test_a_request_that_is_always_rejected_is_that_calls_failure_and_is_stored(via, services, route, number):
    poisoned = Poisoned(number)
    services.respond = lambda route, body: (
        failure(400, "Not this one.", code="never_heard_of") if poisoned(body) else pack(route, answer_to(route, body))
    )
    results = via(route, bandwidth=3, out="study", **PAID)
    refused, answered = counts(results)
    assert (refused >= 1, refused + answered) == (True, 20)
    assert f"{route}:m rejected {refused} of its requests" in results.text()
    assert "Not this one. (code never_heard_of)" in results.text()
    assert results.table("spending")["dollars"][0] == pytest.approx(services.billed * (400 * 2.5 + 50 * 100) / 1e6)

    sent = len(services.requests)
    assert via(route, bandwidth=3, out="study", **PAID).trials.equals(results.trials)
    assert swarmlens.replay("study") == 1
    assert len(services.requests) == sent


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    "response",
    [
        lambda: failure(400, "No.", code="json_validate_failed", failed_generation='{"country": "France"}'),
        lambda: failure(400, "No.", code="tool_use_failed", failed_generation='{"reason": "credit"}'),
        lambda: failure(400, OVERFLOW, param="max_tokens"),
        lambda: failure(403, "No."),
        lambda: web.Response(status=413, text="<html>Too large</html>"),
        lambda: failure(422, "No."),
        lambda: failure(451, "No."),
        lambda: failure(500, "The upstream service said no."),
        lambda: failure(500, OVERFLOW),
        lambda: failure(200, "No.", code=400),
        lambda: failure(200, "No."),
    ],
)
def test_a_rejection_is_known_by_behaviour_however_it_is_wrapped(ask, server, response):
    poisoned = Poisoned(7)
    server.reply = lambda body: response() if poisoned(body) else by_request(body)
    results = ask(bandwidth=3, concurrency=1)
    assert counts(results) == (1, 19)
    assert results.summary["invalid_rate"][0] == 1 / 20


@pytest.mark.parametrize("route", ["openai", "anthropic"])
def test_a_rejection_in_a_batch_is_that_calls_failure(via, services, route):
    poisoned = Poisoned(5)
    services.item = lambda route, body: 400 if poisoned(body) else services.respond(route, body)
    results = via(route, bandwidth=3, batch=True, out="study", **PAID)
    assert counts(results) == (1, 19)
    assert results.table("spending")["dollars"][0] == pytest.approx(services.billed * (400 * 2.5 + 50 * 100) / 2e6)
    batches = len(services.batches)
    via(route, bandwidth=3, batch=True, out="study", **PAID)
    assert (len(services.batches), services.requests) == (batches, [])

    services.item = lambda route, body: 400
    with pytest.raises(swarmlens.InputError, match="Bad item"):
        via(route, batch=True)
    assert len(services.batches) == batches + 2


def test_a_rejection_that_does_not_come_again_is_no_failure(ask, server):
    clean = ask()
    server.reply = lambda body: failure(400, "No.") if len(server.requests) == 27 else by_request(body)
    assert ask().trials.equals(clean.trials)


@pytest.mark.parametrize("options", [{}, {"keep_going": True}, PAID])
def test_a_rejection_of_every_request_stops_the_study_at_once_and_names_a_call(ask, server, options):
    server.reply = lambda body: failure(400, "No.")
    with pytest.raises(swarmlens.InputError, match=r"No\..*seed 0, agent \d.*short test request"):
        ask(seeds="0-999", agents=50, concurrency=4, out="study", **options)
    assert len(server.requests) <= 16
    assert swarmlens.load("study").table("spending").is_empty()


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_service_that_turns_bad_during_a_run_leaves_no_failure_behind(ask, server, status):
    clean = ask(seeds="0-2")
    server.reply = lambda body: failure(status, "Disabled.") if len(server.requests) > 85 else by_request(body)
    with pytest.raises(swarmlens.SwarmLensError, match="Disabled"):
        ask(seeds="0-2", out="study")
    server.reply = by_request
    assert ask(seeds="0-2", out="study").trials.equals(clean.trials)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("status", [429, 503, 504])
def test_a_limit_or_a_time_out_is_never_one_calls_failure(ask, server, status):
    poisoned = Poisoned(7)
    server.reply = lambda body: failure(status, "Later.") if poisoned(body) else by_request(body)
    with pytest.raises(swarmlens.Stopped, match="Later"):
        ask()


@pytest.mark.parametrize("message", ["No.", OVERFLOW])
def test_a_model_that_answers_only_the_control_stops_the_study_and_stores_no_failure(ask, server, message):
    server.reply = lambda body: by_request(body) if is_control(body) else failure(400, message)
    for _ in range(2):
        with pytest.raises(swarmlens.InputError, match=r"none of this study's.*--keep-going"):
            ask(seeds="0-99", concurrency=4, out="study")
    assert sum(map(is_control, server.requests)) <= 4
    assert counts(ask(keep_going=True)) == (20, 0)
    server.reply = by_request
    assert counts(ask(out="study")) == (0, 20)


def test_the_only_first_question_of_a_game_can_be_rejected(ask, server):
    poisoned = Poisoned(0)
    server.reply = lambda body: failure(400, "No.") if poisoned(body) else by_request(body)
    assert counts(ask(protocol="broadcast", agents=1, rounds=1))[0] >= 1


def test_a_schema_that_is_rejected_for_one_kind_of_question_stops_the_study(ask, server):
    server.reply = lambda body: (
        failure(400, "Invalid schema for response_format.")
        if '"reason"' in json.dumps(body["response_format"]) and len(server.requests) > 4
        else by_request(body)
    )
    with pytest.raises(swarmlens.InputError, match="send_schema=false"):
        ask(bandwidth=3)


def test_a_study_that_is_mostly_rejected_stops_with_the_services_words(ask, server):
    server.reply = lambda body: (
        by_request(body) if is_control(body) or len(server.requests) < 3 else failure(400, OVERFLOW)
    )
    with pytest.raises(swarmlens.Stopped, match=r"the latest with this error: This model.*--set max_tokens=N"):
        ask(seeds="0-9")


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        ({"message": OVERFLOW}, r"token cap \(now 4,000\).*--set max_tokens=N"),
        ({"message": "Too big.", "type": "exceed_context_size_error"}, "--set max_tokens=N"),
        ({"message": "max_tokens: 4000 is above the 2048 that is allowed"}, "--set max_tokens=N"),
        ({"message": "Send 'max_completion_tokens' instead.", "param": "max_tokens"}, "cap_field="),
        ({"message": "This response_format type is unavailable."}, "send_schema=false"),
        ({"message": "No effort level 'xhigh' here."}, "reasoning_effort=unset"),
        ({"message": "Below the minimum.", "param": "temperature"}, "temperature=unset"),
        ({"message": "The role does not support 'system' here.", "param": "messages[0].role"}, "no system message"),
        (
            {
                "message": "Provider error",
                "metadata": {"raw": '{"error": {"message": "Bad schema"}}', "provider_name": "H"},
            },
            r"Provider error \(H: Bad schema\).*send_schema=false",
        ),
        ({"message": "Provider error", "metadata": {"raw": "Plain words."}}, "its host: Plain words"),
    ],
)
def test_an_error_names_its_cause_and_its_cure(ask, server, error, cure):
    server.reply = lambda body: failure(400, **error)
    with pytest.raises(swarmlens.InputError, match=cure):
        ask()


def test_an_answer_that_is_put_in_the_reasoning_is_not_read_and_the_cure_is_named(ask, server):
    def misplaces(body):
        valid = '{"country": "France"}'
        return completion("", reasoning_content=valid) if "response_format" in body else valid

    server.reply = misplaces
    with pytest.raises(swarmlens.InputError, match="send_schema=false"):
        ask(concurrency=1)
    assert len(server.requests) < 12
    assert counts(ask(send_schema=False)) == (0, 20)


@pytest.mark.parametrize(
    ("route", "status", "error"),
    [
        ("openai", 400, {"type": "budget_exceeded"}),
        ("openai", 429, {"type": "budget_exceeded"}),
        ("openai", 429, {"type": "exceeded_current_quota_error"}),
        ("openai", 403, {"code": "insufficient_user_quota"}),
        ("openai", 400, {"code": "billing_hard_limit_reached"}),
        ("openai", 400, {"code": "Arrearage"}),
        ("openai", 401, {"type": "CreditsError"}),
        ("openai", 500, {"detail": 'Upstream: {"error": {"code": "insufficient_balance"}}'}),
        ("openai", 200, {"code": "insufficient_credits"}),
        ("anthropic", 429, {"type": "budget_exceeded"}),
        ("gemini", 403, {"details": [{"reason": "BILLING_DISABLED"}]}),
        ("openrouter", 429, {"metadata": {"raw": '{"error": {"type": "insufficient_quota"}}'}}),
        ("ollama", 503, {"code": "out_of_credits"}),
    ],
)
def test_spent_credit_stops_the_run_at_once_under_any_name(via, services, route, status, error):
    services.respond = lambda route, body: failure(status, "The service's words.", {"Retry-After": "1"}, **error)
    with pytest.raises(swarmlens.Stopped, match=r"out of credit.*The service's words"):
        via(route, concurrency=1)
    assert len(services.requests) == 1


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("status", "error"),
    [
        (429, {"message": "Rate limit reached. See your billing page to add credit.", "code": "rate_limit_exceeded"}),
        (429, {"message": "Too many tokens.", "code": "token_quota_exceeded"}),
        (402, {"message": "Wait.", "code": "in_flight_budget_exhausted", "headers": {"retry-after-ms": "1"}}),
        (502, {"message": "Wait.", "code": "load_balancer_error"}),
        (200, {"message": "Overloaded."}),
    ],
)
def test_a_passing_limit_is_not_taken_for_spent_credit(ask, server, status, error):
    server.reply = lambda body: failure(status, **error) if len(server.requests) < 3 else by_request(body)
    assert counts(ask(concurrency=1)) == (0, 20)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("response", "most"),
    [
        (lambda: web.json_response({"error": "Unexpected endpoint or method."}), 5),
        (lambda: web.json_response({"detail": "Not Found"}), 5),
        (lambda: web.Response(text="<html>Welcome</html>"), 25),
        (lambda: web.Response(status=405), 4),
        (lambda: web.Response(status=404), 4),
    ],
)
def test_a_base_url_that_lacks_v1_costs_nothing_and_is_named(ask, response, most):
    requests = []

    async def elsewhere(request):
        if request.method == "POST":
            requests.append(request.path)
        return response()

    class WithFallback(StandIn):
        def application(self):
            app = super().application()
            app.add_routes([web.route("*", "/{rest:.*}", elsewhere)])
            return app

    with WithFallback() as server:
        with pytest.raises(swarmlens.SwarmLensError, match=f"as in {server.url}"):
            ask(base_url=server.url.removesuffix("/v1"), out="study", **PAID)
        assert len(requests) <= most
        assert swarmlens.load("study").table("spending").is_empty()
        assert counts(ask(base_url=server.url, out="study", **PAID)) == (0, 20)


@pytest.mark.parametrize("form", ["127.0.0.1:{}", "http://127.0.0.1:{}/", ":{}", "0.0.0.0:{}", '"localhost:{}"'])
def test_ollama_is_found_at_ollama_host(via, services, monkeypatch, form):
    port = services.url.split(":")[2].removesuffix("/v1")
    monkeypatch.setenv("OLLAMA_HOST", form.format(f"{port}/ollama"))
    assert counts(via("ollama", base_url=None)) == (0, 20)


def test_gemini_takes_googles_key_when_it_has_none_of_its_own(via, services, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "GOOGLE")
    via("gemini")
    monkeypatch.setenv("GEMINI_API_KEY", "GEMINI")
    via("gemini")
    assert [headers["x-goog-api-key"] for headers in services.headers] == ["GOOGLE"] * 20 + ["GEMINI"] * 20
