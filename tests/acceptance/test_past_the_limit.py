"""Models that bill their reasoning beyond the output limit."""

import json
import threading
import time
from decimal import Decimal

import pytest

from tests.acceptance.test_teams import in_project
from tests.model_server import Drop, Say
from tests.service import INPUT_PRICE, OUTPUT_PRICE, adding, eventually

MODEL = {"model": "local/m", "max_tokens": 200}


def cost(output_tokens):
    return (10 * INPUT_PRICE + output_tokens * OUTPUT_PRICE) / 10**6


def billing(output_tokens):
    return {"prompt_tokens": 10, "completion_tokens": output_tokens, "total_tokens": 10 + output_tokens}


class Reasoner:
    """Its first `modest` replies are short. It is slow, so that all the calls that may overlap do."""

    def __init__(self, tokens, modest=0):
        self.billed = Decimal(0)
        self._tokens, self._modest = tokens, modest
        self._lock = threading.Lock()

    def __call__(self, seen):
        with self._lock:
            self._modest -= 1
            tokens = 5 if self._modest >= 0 else self._tokens
            self.billed += cost(tokens)
        time.sleep(1.5 if tokens == self._tokens else 0)
        return Say("yes", usage=billing(tokens))


def run_as_known(service, test_set, tokens_past_limit, budget_usd, **fields):
    """No model of the shared service is in the table of known ones, so the plan is told before any call."""
    job_id = service.run(test_set, MODEL, budget_usd=0, **fields)["job_id"]
    ((plan,),) = service.sql("SELECT plan FROM jobs WHERE id = %s", job_id)
    for model in plan["models"].values():
        model["tokens_past_limit"] = tokens_past_limit
    service.sql("UPDATE jobs SET plan = %s WHERE id = %s", json.dumps(plan), job_id)
    service.act(job_id, "retry", skipped=True, budget_usd=budget_usd)
    return service.finish(job_id)


@pytest.mark.parametrize("modest", [0, 6])
def test_an_unknown_model_overruns_the_budget_by_one_call_at_most(service, model, modest):
    model.handler = reasoner = Reasoner(90_000, modest)
    report = service.run(service.questions(48), MODEL, budget_usd=3)
    assert report["stop"]["kind"] == "overrun"
    assert Decimal(report["cost_usd"]) == reasoner.billed <= 3 + cost(90_000)
    assert service.sql("SELECT exposed_usd FROM budgets WHERE job_id = %s", report["job_id"]) == [(0,)]


def test_jobs_on_an_unknown_model_overrun_a_shared_budget_by_one_call_at_most(service, model):
    model.handler = reasoner = Reasoner(110_000)
    with in_project(service, "reasoning", monthly_budget_usd="1.5"):
        test_set = service.questions(8)
        for job_id in [service.submit(test_set, MODEL) for _ in range(4)]:
            service.finish(job_id)
    assert 0 < reasoner.billed <= Decimal("1.5") + cost(110_000)
    fund = service.sql("SELECT spent_usd, reserved_usd, exposed_usd FROM funds WHERE project = 'reasoning'")
    assert fund == [(reasoner.billed, 0, 0)]


def test_the_default_budget_leaves_an_unknown_model_every_slot_and_a_cancel_frees_its_exposure(
    service, model
):
    model.handler = lambda seen: model.closing.wait() and "yes"
    job_id = service.submit(service.questions(32), MODEL)
    eventually(lambda: model.in_flight == 32)
    assert Decimal(service.act(job_id, "cancel")["cost_usd"]) < Decimal("0.1")
    assert service.sql("SELECT exposed_usd FROM budgets WHERE job_id = %s", job_id) == [(0,)]


def test_a_known_model_reserves_for_its_reasoning_and_never_passes_the_budget(own_service):
    reasoner = Reasoner(40_000)
    price = f"[providers.local.prices.grok-4]\ninput = {INPUT_PRICE}\noutput = {OUTPUT_PRICE}"
    _, service = own_service(reasoner, price)
    report = service.run(service.questions(32), MODEL | {"model": "local/grok-4"}, budget_usd=2)
    assert (report["stop"]["kind"], report["trials"]["passed"]) == ("budget", 4)
    assert "bills reasoning beyond max_tokens" in report["stop"]["cause"]
    assert Decimal(report["cost_usd"]) == reasoner.billed <= 2


def test_a_known_model_that_reasons_more_than_was_known_overruns_by_one_call_at_most(service, model):
    model.handler = reasoner = Reasoner(100_000)
    assert run_as_known(service, service.questions(32), 10_000, "2")["stop"]["kind"] == "overrun"
    assert reasoner.billed <= 2 + cost(100_000)


def test_a_reservation_for_reasoning_uses_none_of_the_cap_even_when_the_call_is_lost(service, model):
    model.handler = lambda seen: Drop() if len(model.requests) <= 4 else adding(seen, looks=1)
    report = run_as_known(service, service.counter(), 300_000, "100")
    assert report["trials"]["passed"] == 1
    assert {seen.max_tokens for seen in model.requests} == {200}
    assert Decimal(report["estimated_usd"]) > 4 * 3


def test_a_trial_whose_reasoning_took_it_over_its_cap_does_not_pass(service, model):
    model.handler = lambda seen: Say("yes", usage=billing(30_000))
    report = run_as_known(service, service.questions(1), 50_000, "100", caps={"usd": "0.1"})
    assert (report["status"], report["caps_hit"]) == ("finished", {"usd": 1})
