import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest
from redis import Redis

from workers.gateway.health import Source
from workers.gateway.limits import Limits, RateLimits
from workers.gateway.line import connect
from workers.holds import Hold
from workers.interrupt import InterruptedWorkError

SLOT_SECONDS = 1.2


def provider(**limits):
    return Limits("local", **limits)


ONE_AT_A_TIME = provider(max_concurrency=1)


@contextmanager
def limiter(redis_url):
    with connect(redis_url) as client, closing(RateLimits(client, slot_seconds=SLOT_SECONDS)) as limits:
        yield limits


@pytest.fixture
def workers(redis_url):
    with limiter(redis_url) as first, limiter(redis_url) as second:
        yield first, second


@pytest.fixture
def store(redis_url):
    with Redis.from_url(redis_url) as client:
        yield client


@contextmanager
def call(worker, settings, *, tokens=1, patience=30, rank=0):
    hold = Hold(rank=rank)
    timer = threading.Timer(patience, hold.interrupt.set)
    timer.start()
    try:
        with worker.admit(settings, hold, tokens=tokens) as admission:
            yield admission
    finally:
        timer.cancel()


def passes(worker, settings, **options):
    try:
        with call(worker, settings, **options):
            return True
    except InterruptedWorkError:
        return False


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_workers_share_the_concurrency_limit_and_can_use_all_of_it(workers):
    settings, together, lock = provider(max_concurrency=3), threading.Barrier(3), threading.Lock()
    running, counts = set(), []

    def work(number):
        with call(workers[number % 2], settings):
            with lock:
                running.add(number)
                counts.append(len(running))
            together.wait(30)
            time.sleep(0.01)
            running.remove(number)

    with ThreadPoolExecutor(30) as pool:
        list(pool.map(work, range(30)))
    assert max(counts) == 3


def test_providers_do_not_share_limits(workers):
    with call(workers[0], ONE_AT_A_TIME):
        assert passes(workers[0], Limits("other", max_concurrency=1))


def test_requests_are_paced_across_workers(workers):
    settings, start = provider(requests_per_minute=1200), time.monotonic()
    with ThreadPoolExecutor(10) as pool:
        assert all(pool.map(lambda number: passes(workers[number % 2], settings), range(41)))
    # Twenty a second, of which one second's worth may go at once.
    assert time.monotonic() - start >= 1


def test_unused_tokens_are_given_back_and_used_ones_are_not(workers):
    settings = provider(tokens_per_minute=1000)
    with call(workers[0], settings, tokens=900) as admission:
        assert not passes(workers[1], settings, tokens=900, patience=0.2)
        admission.tokens = 50
    assert passes(workers[1], settings, tokens=900)
    assert not passes(workers[0], settings, tokens=900, patience=0.2)


def test_a_request_larger_than_the_allowance_passes_and_leaves_a_debt(workers):
    settings = provider(tokens_per_minute=60_000)
    assert passes(workers[0], settings, tokens=200)
    assert passes(workers[0], settings, tokens=500_000)
    assert not passes(workers[1], settings, tokens=1, patience=0.3)


@pytest.mark.parametrize("rival", [0, 1])
def test_small_requests_do_not_starve_a_large_one(workers, rival):
    settings, done = provider(tokens_per_minute=60_000), threading.Event()
    assert passes(workers[0], settings, tokens=60_000)

    def nibble():
        while not done.is_set():
            passes(workers[rival], settings, tokens=20)

    with ThreadPoolExecutor(3) as pool:
        for _ in range(3):
            pool.submit(nibble)
        try:
            assert passes(workers[0], settings, tokens=500)
        finally:
            done.set()


def test_an_interrupt_frees_a_waiter_anywhere_in_the_queue(workers, store):
    with ThreadPoolExecutor(1) as pool:
        with call(workers[0], ONE_AT_A_TIME):
            first = pool.submit(passes, workers[1], ONE_AT_A_TIME)
            until(lambda: store.keys("*:queue"))
            assert not passes(workers[1], ONE_AT_A_TIME, patience=0.1)
            assert not passes(workers[0], ONE_AT_A_TIME, patience=0.1)
        assert first.result()
    assert store.keys() == []


def test_a_slot_is_freed_when_the_call_raises(workers, store):
    with pytest.raises(KeyError), call(workers[0], ONE_AT_A_TIME):
        raise KeyError
    assert store.keys() == []


def test_a_long_call_keeps_its_slot_even_through_a_wipe(workers, store):
    with call(workers[0], ONE_AT_A_TIME):
        store.flushall()
        store.script_flush()
        until(lambda: store.keys("*:slots"))
        assert not passes(workers[1], ONE_AT_A_TIME, patience=SLOT_SECONDS * 1.5)
    assert passes(workers[1], ONE_AT_A_TIME)


def test_a_killed_workers_slot_and_place_in_the_queue_free_themselves(workers, redis_url, store):
    code = f"""
from tests.integration.test_rate_limits import *
with limiter({redis_url!r}) as worker, call(worker, ONE_AT_A_TIME):
    passes(worker, ONE_AT_A_TIME)
"""
    with subprocess.Popen([sys.executable, "-c", code]) as doomed:
        try:
            until(lambda: store.keys("*:queue"))
        finally:
            doomed.kill()
    assert passes(workers[0], ONE_AT_A_TIME)


def test_calls_wait_while_redis_is_down_and_leaving_does_not_raise(workers, redis):
    settings = provider(max_concurrency=1, tokens_per_minute=1000, requests_per_minute=1000)
    with call(workers[0], settings):
        redis.stop()
    assert not passes(workers[0], settings, patience=0.1)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(passes, workers[1], settings)
        redis.start()
        assert waiting.result()


def test_what_one_worker_finds_of_a_server_holds_for_the_others(workers):
    unknown, source = provider(first_width=1), Source("local/m", "job", "case", "answer")
    with call(workers[0], unknown) as first:
        assert not passes(workers[1], unknown, patience=0.2)
        workers[0].answered(unknown, source, first, size=30, seconds=0.01)
    with ExitStack() as stack:
        assert [stack.enter_context(call(workers[1], unknown)).level for _ in range(4)] == [1, 2, 3, 4]
        assert not passes(workers[0], unknown, patience=0.2)


def test_a_first_call_that_hangs_does_not_hold_up_the_rest_for_as_long(workers):
    with call(workers[0], provider(first_width=1)):
        assert passes(workers[1], provider(first_width=1))


def test_the_oldest_trial_in_line_goes_first(workers, store):
    order = []

    def work(rank):
        with call(workers[0], ONE_AT_A_TIME, rank=rank):
            order.append(rank)

    with ThreadPoolExecutor(4) as pool, call(workers[0], ONE_AT_A_TIME):
        pool.submit(work, 9)
        until(lambda: store.keys("*:queue"))
        for rank in (5, 1, 3):
            pool.submit(work, rank)
        assert not passes(workers[1], ONE_AT_A_TIME, patience=0.5)
    assert order == [9, 1, 3, 5]


def test_a_vendor_without_stated_limits_is_not_held_back_through_redis():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with limiter(f"redis://127.0.0.1:{listener.getsockname()[1]}") as worker:
            assert passes(worker, provider())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
