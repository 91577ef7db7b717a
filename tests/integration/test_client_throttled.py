"""The client waits as long as a rate limit asks, and then repeats even what it otherwise would not."""

import threading
import time

import pytest

from tests.integration.test_client import answering, page, problem
from trialyard import ServiceError


@pytest.fixture
def pauses(monkeypatch):
    slept, sleep, caller = [], time.sleep, threading.get_ident()

    def note(seconds):
        # Other threads, such as the servers of other tests, must really sleep.
        (slept.append if threading.get_ident() == caller else sleep)(seconds)

    monkeypatch.setattr(time, "sleep", note)
    return slept


@pytest.mark.parametrize(
    "refusal", [problem(429, "too many"), (429, "<h1>Slow down</h1>")], ids=["ours", "a proxy's"]
)
def test_a_rate_limit_is_waited_through_from_the_first_request(pauses, refusal):
    limited = (*refusal, ("Retry-After", "5"))
    with answering(limited, page("local"), limited, problem(409, "still running")) as (client, seen):
        assert [provider.name for provider in client.providers()] == ["local"]
        with pytest.raises(ServiceError, match="still running"):
            client.retry("job")
    assert len(seen) == 4
    assert [int(pause) for pause in pauses] == [5, 5]


def test_a_wait_beyond_the_client_s_patience_is_reported_at_once(pauses):
    with (
        answering((*problem(429, "too many"), ("Retry-After", "3600"))) as (client, _),
        pytest.raises(ServiceError, match="too many") as raised,
    ):
        client.job("job")
    assert (raised.value.retry_after, pauses) == (3600, [])
