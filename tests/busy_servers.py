"""Handlers for a model server that is slow, throttles or is down."""

import threading
import time
from collections import deque

from tests.model_server import Raw

THROTTLED = Raw(429, {"error": {"message": "slow down"}})
UNAVAILABLE = Raw(503, {"error": {"message": "down for repairs"}})
BROKEN = Raw(500, {"error": {"message": "something broke"}})


def provider(name, url, more=""):
    """With nothing set but where it is and what it charges."""
    return f"""
    [providers.{name}]
    kind = "openai"
    base_url = "{url}/v1"
    prices.m = {{input = 2, output = 10, cache_write = 2}}
    {more}
    """


def one_at_a_time(seconds, handler):
    """A server with one place, which takes its calls in the order that they came."""
    turns, changed = deque(), threading.Condition()

    def serve(seen):
        with changed:
            turns.append(seen)
            changed.wait_for(lambda: turns[0] is seen)
        time.sleep(seconds)
        with changed:
            turns.popleft()
            changed.notify_all()
        return handler(seen)

    return serve


def with_quota(calls, seconds, handler):
    """A server that takes so many calls in any span of so many seconds, with no Retry-After."""
    taken, lock = deque(), threading.Lock()

    def serve(seen):
        with lock:
            while taken and taken[0] < time.monotonic() - seconds:
                taken.popleft()
            if len(taken) >= calls:
                return THROTTLED
            taken.append(time.monotonic())
        return handler(seen)

    return serve
