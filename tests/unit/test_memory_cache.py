"""The cache in which a worker keeps jobs and test sets."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from workers.trials.memory_cache import MemoryCache, deep_size


@dataclass
class Loaded:
    content: object = None


class Counting:
    def __init__(self):
        self.cache, self.loads = MemoryCache(100), Counter()

    def get(self, key, size, **options):
        def load():
            self.loads[key] += 1
            return Loaded(), size

        return self.cache.get(key, load, **options)


def test_the_least_recently_used_go_once_the_bytes_pass_the_bound():
    cache = Counting()
    for key in "abacab":
        cache.get(key, 40)
    assert cache.loads == {"a": 1, "b": 2, "c": 1}


def test_jobs_larger_than_the_bound_are_loaded_once_while_they_run():
    cache = Counting()
    for _ in range(3):
        running = [cache.get(key, 500) for key in ("first", "second", "test set")]
        for part in ("graders", "health"):
            cache.get(part, 500, owner="test set")
        running.clear()
    assert set(cache.loads.values()) == {1}

    cache.get("another", 1)
    cache.get("graders", 500)
    assert cache.loads["graders"] == 2


def test_a_slow_load_is_shared_and_holds_up_no_other():
    cache, begun, may_end, loads = MemoryCache(100), threading.Event(), threading.Event(), []

    def slow():
        loads.append(begun.set())
        assert may_end.wait(60)
        return Loaded("slow"), 1

    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(cache.get, "slow", slow) for _ in range(3)]
        assert begun.wait(60)
        assert cache.get("quick", lambda: (Loaded("quick"), 1)).content == "quick"
        may_end.set()
    assert ([each.result().content for each in waiting], len(loads)) == (["slow"] * 3, 1)


def test_a_load_that_failed_is_tried_again():
    cache = MemoryCache(100)
    with pytest.raises(ZeroDivisionError):
        cache.get("job", lambda: 1 / 0)
    assert cache.get("job", lambda: (Loaded(7), 1)).content == 7


def test_a_size_counts_nested_values_and_each_file_once():
    file = bytes(10**6)
    assert deep_size(Loaded([{"a": file}, {"b": file}, ("x" * 10**6,)])) == pytest.approx(2e6, rel=0.01)
