import time
from contextlib import ExitStack

import pytest

from workers.holds import Hold
from workers.parking import Parking


@pytest.fixture
def held():
    """Makes a job's holds, of which the last so many wait."""
    with ExitStack() as stack:

        def make(job_id, count, *, waiting, begun=0):
            holds = [Hold(job_id, has_progress=number < begun) for number in range(count)]
            for hold in holds[count - waiting :]:
                stack.enter_context(hold.waiting("rate_limit", "slow down"))
            return holds

        yield make


def after(seconds):
    return time.monotonic() + seconds


def test_a_job_whose_trials_wait_gets_no_more_until_they_stop_waiting(held):
    parking, holds = Parking(slots=32), held("a", 32, waiting=30)
    parking.review(holds, after(0.5))
    assert parking.full_jobs(holds[:4], after(0.5)) == ["a"]
    assert parking.full_jobs(holds[:3], after(0.5)) == []
    for _ in range(4):
        parking.review(holds[:2], after(1))
    assert parking.crowded_jobs == []


def test_a_few_retries_among_many_working_trials_hold_nothing_back(held):
    parking = Parking(slots=32)
    review = parking.review(held("a", 32, waiting=5), after(60))
    assert (parking.crowded_jobs, review.overdue, review.waits) == ([], [], {})


def test_those_with_nothing_to_lose_are_parked_first_and_the_first_in_line_never(held):
    parking, holds = Parking(slots=8), held("a", 8, waiting=8, begun=4)
    soon = parking.review(holds, after(2))
    assert (soon.overdue, soon.on_demand) == ([], holds[:1:-1])
    assert parking.review(holds, after(11)).overdue == holds[4:]
    assert parking.review(holds, after(3600)).overdue == holds[2:]


def test_a_trial_with_a_call_in_flight_is_not_waiting(held):
    (hold,) = held("a", 1, waiting=1)
    with hold.calling():
        assert Parking(slots=1).review([hold], after(60)).on_demand == []


def test_a_worker_s_only_slot_is_given_up_and_does_not_go_back_to_the_same_job(held):
    parking, holds = Parking(slots=1), held("a", 1, waiting=1)
    assert parking.review(holds, after(2)).on_demand == holds
    parking.give_way(after(2))
    assert parking.full_jobs([], after(2.1)) == ["a"]
    assert parking.full_jobs([], after(4)) == []
