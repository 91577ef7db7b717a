"""The search for a server's concurrency, against simulated servers that 32 callers keep busy."""

import random
from dataclasses import dataclass
from statistics import mean, median

import pytest

from workers.gateway import queueing
from workers.gateway.queueing import Sample, Timing

CALLERS = 32


@dataclass(eq=False)
class Call:
    level: int
    size: float
    work: float
    left: float
    sent_at: float
    counted: float = 0


def simulate(work, *, places=CALLERS, shared=False, calls=200, width=1):
    """`work` gives a call's size and seconds. With `shared`, open calls slow each other down equally."""
    now, running, done, window = 0.0, [], [], []
    in_doubt = {}
    while len(done) < calls:
        while len(running) < min(width, CALLERS, calls - len(done)):
            size, seconds = work(len(done) + len(running))
            running.append(Call(len(running) + 1, size, seconds, seconds, now))
        served = running if shared else running[:places]
        speed = min(1, places / len(served))
        first = min(served, key=lambda call: call.left)
        step = first.left
        for call in served:
            call.left -= step
        now += step / speed + 1e-6
        running.remove(first)
        sample = Sample("job", "agent", first.level, first.size, now - first.sent_at, len(running) + 1, now)
        window = [*window[1 - queueing.WINDOW :], sample]
        width, first.counted = queueing.assess(window, width).width, sample.seconds
        done.append(first)
        in_doubt[first] = sample
        for call, each in list(in_doubt.items()):
            timing = queueing.time_of(window, window.index(each)) if each.level > 1 else Timing()
            if timing.final:
                call.counted -= timing.queued_seconds
                del in_doubt[call]
    return done, now


def varied(seed, spread):
    dice = random.Random(seed)

    def work(_):
        size = 100 * dice.lognormvariate(0, 0.7)
        return size, size / 50 * dice.lognormvariate(0, spread)

    return work


@pytest.mark.parametrize("width", [1, 32])
@pytest.mark.parametrize("places", [1, 2, 4])
def test_a_steady_server_s_places_are_found_and_its_queue_is_not_counted(places, width):
    done, seconds = simulate(lambda _: (30, 2), places=places, width=width)
    assert median(call.level for call in done) == places
    assert mean(call.counted for call in done) == pytest.approx(2, rel=0.02)
    assert max(call.counted for call in done) <= 4
    assert seconds <= 1.1 * 2 * len(done) / places


def test_a_slow_first_call_does_not_pass_for_a_second_place():
    done, _ = simulate(lambda number: (30, 2 if number else 5), places=1, calls=100)
    assert median(call.level for call in done) == 1


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("places", [1, 4])
def test_a_server_whose_calls_vary_is_charged_about_its_own_time(places, shared):
    inflation, idleness = [], []
    for seed in range(4):
        done, seconds = simulate(varied(seed, 0.2), places=places, shared=shared)
        work = sum(call.work for call in done)
        inflation.append(sum(call.counted for call in done) / work)
        idleness.append(seconds * places / work)
    assert min(inflation) > 0.95
    assert mean(inflation) < 1.2
    assert mean(idleness) < 1.25


@pytest.mark.parametrize("spread", [0, 0.3, 0.7])
def test_a_server_with_room_for_all_is_used_in_full_and_keeps_its_time(spread):
    levels, counted = [], []
    for seed in range(4):
        done, _ = simulate(varied(seed, spread))
        levels.append(mean(call.level for call in done))
        counted.append(sum(call.counted for call in done) / sum(call.work for call in done))
    assert mean(levels) > 0.8 * CALLERS
    assert min(counted) > 0.995


@pytest.mark.parametrize("calls", [4, 8, 16, 40])
@pytest.mark.parametrize("growth", [0.5, 1])
def test_cases_that_get_longer_one_by_one_keep_their_time(calls, growth):
    done, _ = simulate(lambda number: (30, 1 + growth * number), calls=calls)
    assert all(call.counted == pytest.approx(call.work, abs=1e-3) for call in done)


@pytest.mark.parametrize("quick", [1, 3, 6, 20])
def test_a_model_that_turns_slow_for_all_its_calls_keeps_its_time(quick):
    done, _ = simulate(lambda number: (30, 0.2 if number < quick else 5))
    assert all(call.counted == pytest.approx(call.work, abs=1e-3) for call in done)
    assert max(call.level for call in done[-80:]) == CALLERS
