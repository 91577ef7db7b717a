"""Telling an outage from a request's own fault."""

import pytest

from workers.blame import CallError, Ending
from workers.gateway.health import Health, Source
from workers.gateway.line import connect


class Model:
    def __init__(self, store):
        self.store, self._health = store, Health(store)

    def answers(self, *cases):
        for case in cases:
            self._health.answered(Source("local/m", "job", str(case), "agent"), 0)

    def fails(self, case, ending=Ending.UNAVAILABLE, in_outage=False):
        error = CallError(ending, "no", billed=ending is Ending.LOST)
        source = Source("local/m", "job", str(case), "agent")
        return self._health.failed(source, 0, error, 0, in_outage=in_outage)


@pytest.fixture
def model(redis_url):
    with connect(redis_url) as store:
        yield Model(store)


@pytest.mark.parametrize("ending", [Ending.UNAVAILABLE, Ending.SERVER_ERROR])
def test_one_answer_in_an_outage_does_not_put_the_other_cases_at_fault(model, ending):
    for case in range(10):
        model.fails(case, ending)
    model.answers(0)
    assert [model.fails(case, ending).is_outage for case in range(1, 10)][2:] == [True] * 7


def test_cases_that_go_on_failing_while_as_many_get_through_are_at_fault(model):
    for case in range(4):
        model.fails(case)
    model.answers(*range(4, 8))
    assert not any(model.fails(case).is_outage for case in range(4))
    assert model.fails(8).is_outage
    assert model.fails(0).is_outage


def test_a_case_that_a_quota_turns_away_again_is_still_waited_for(model):
    model.fails(0, Ending.THROTTLED)
    model.answers(1)
    assert [model.fails(0, Ending.THROTTLED).is_outage for _ in range(2)] == [False, True]


def test_refusals_that_come_by_chance_set_no_pace_and_a_run_of_them_does(model):
    def paced():
        return float(model.store.hget("trialyard:health:{local/m}:state", "gap")) > 0

    for case in range(20):
        model.answers(case)
        model.fails(case, Ending.THROTTLED)
        model.fails(case, Ending.THROTTLED)
    model.answers(0)
    assert not paced()
    for _ in range(3):
        model.fails(0, Ending.THROTTLED)
    model.answers(0)
    assert paced()


def test_trouble_is_remembered_for_longer_than_a_call_may_hang(model):
    assert [model.fails(case, Ending.LOST).is_outage for case in range(3)] == [False, False, True]
    assert min(model.store.ttl(key) for key in model.store.scan_iter()) > 86_400


def test_a_wipe_does_not_end_a_job_s_outage(model):
    assert model.fails(0, Ending.LOST, in_outage=True).is_outage
