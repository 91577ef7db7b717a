import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from api import throttle
from api.app import create_app
from api.throttle import BURST_SECONDS, Allowances
from orchestrator.errors import BadInputError


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def allowed(allowances, count, credential=lambda _: "a", address="near"):
    return sum(not allowances.take(address, credential(number)) for number in range(count))


def test_a_caller_has_its_burst_and_then_its_rate_and_starves_nobody():
    allowances = Allowances(4, clock := Clock())
    assert allowed(allowances, 1000) == 4 * BURST_SECONDS
    assert allowances.take("far", "a") == 0.25
    assert allowed(allowances, 5, lambda _: "b") == 5
    clock.now = 2
    assert allowed(allowances, 1000) == 8
    clock.now = 10_000
    assert allowed(allowances, 1000) == 4 * BURST_SECONDS


def test_ever_new_credentials_are_limited_by_their_address_and_known_ones_go_on():
    allowances = Allowances(4, Clock())
    assert allowed(allowances, 1) == 1
    assert allowed(allowances, 1000, str) == 4 * BURST_SECONDS - 1
    assert allowed(allowances, 1, lambda _: None) == 0
    assert allowed(allowances, 5) == 5


def test_only_the_callers_seen_last_are_remembered(monkeypatch):
    monkeypatch.setattr(throttle, "MOST_CALLERS", 3)
    allowances = Allowances(1, Clock())
    assert allowed(allowances, 50, lambda _: None) == BURST_SECONDS
    for address in "abc":
        allowances.take(address, None)
    assert allowed(allowances, 50, lambda _: None) == BURST_SECONDS


def test_the_api_answers_429_with_retry_after_and_never_limits_a_probe(monkeypatch):
    monkeypatch.setenv(throttle.VARIABLE, "1")
    client = TestClient(create_app(sa.create_engine("postgresql+psycopg://")))
    answers = [client.get("/v1/jobs") for _ in range(3 * BURST_SECONDS)]
    assert {one.status_code for one in answers[:BURST_SECONDS]} == {401}
    refusal = next(one for one in answers if one.status_code == 429)
    assert (refusal.headers["Retry-After"], refusal.json()["status"]) == ("1", 429)
    assert client.get("/healthz").status_code == 200


@pytest.mark.parametrize("given", ["0", "-1", "1.5", "many", "²"])
def test_a_rate_that_is_no_rate_is_refused(monkeypatch, given):
    monkeypatch.setenv(throttle.VARIABLE, given)
    with pytest.raises(BadInputError, match=throttle.VARIABLE):
        throttle.configured_rate()
