"""Sending one call to a provider: within its rate limits, reserved first, settled after, and retried."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal

from orchestrator.calls.journal import Answer, Outcome
from orchestrator.calls.messages import Reply, Usage
from orchestrator.jobs.views import StepModel
from orchestrator.providers.price_list import list_provider_at
from orchestrator.work.queue import TrialClaim
from workers import clock
from workers.blame import CallError
from workers.gateway.conversation import Prepared
from workers.gateway.endings import DroppedError, FaultError
from workers.gateway.health import Source
from workers.gateway.ledger import Ledger
from workers.gateway.limits import Admission, Limits
from workers.gateway.purse import Quote
from workers.gateway.route import Route, Traffic
from workers.holds import Hold
from workers.interrupt import Interrupt
from workers.providers.provider import Provider
from workers.settings import ProviderSettings

_BUDGET_HELD = "the rest of the budget is reserved for trials that are under way"

Inspect = Callable[[Reply], None]
"""Raises FaultError for a reply that must not be used, now or by a later attempt."""


@dataclass(frozen=True)
class Endpoint:
    settings: ProviderSettings
    provider: Provider
    limits: Limits
    traffic: Traffic


def limits_of(name: str, settings: ProviderSettings) -> Limits:
    # A vendor's own host turns away what it cannot take. Any other may be one machine with a queue.
    is_vendor = settings.kind not in ("openai", "anthropic") or list_provider_at(settings.base_url)
    stated = (settings.requests_per_minute, settings.tokens_per_minute, settings.max_concurrency)
    return Limits(name, *stated, first_width=None if is_vendor else settings.max_concurrency or 1)


@dataclass
class Sending:
    endpoint: Endpoint
    ledger: Ledger
    step: str
    model: StepModel
    prepared: Prepared
    headers: Mapping[str, str]
    inspect: Inspect | None
    claim: TrialClaim
    hold: Hold
    drop: Interrupt | None = None
    """Once set, a call is not sent. One that has been goes on to its retries, so that an outage shows."""
    asked_at: float = field(default_factory=clock.now)

    def send(self) -> Answer:
        endpoint, source = self.endpoint, Source.of(self.claim, self.model.settings.model, self.step)
        route = Route(endpoint.traffic, "provider", source, endpoint.limits, endpoint.settings, self.hold)
        return route.retrying(lambda: self._try_once(route), repeatable=True)

    def _try_once(self, route: Route) -> Answer:
        with self.ledger.purse.holding(self.model, self.prepared.input_bound, self.hold.interrupt) as quote:
            turn, answer = self._try_within(route, quote)
        return route.without_queue(turn, answer, self.ledger)

    def _try_within(self, route: Route, quote: Quote) -> tuple[Admission, Answer]:
        with self.hold.waiting("budget", _BUDGET_HELD):
            self.ledger.wait_for_admission(quote)
        # The reservation comes last: one that waited on a rate limit would be charged if the worker died.
        while True:
            with route.turn(self.prepared.input_bound + quote.max_tokens) as turn:
                if self.drop and self.drop.is_set():
                    turn.tokens = 0
                    raise DroppedError
                waited = clock.now() - self.asked_at
                call_id = self.ledger.reserve(self.step, self.model, self.prepared, quote, waited)
                if call_id is not None:
                    self.drop = None
                    answer = self._exchange(route, turn, call_id, quote)
                    break
                turn.tokens = 0
            with self.hold.waiting("budget", _BUDGET_HELD):
                self.ledger.wait_for_room(quote)
        return turn, answer

    def _exchange(self, route: Route, turn: Admission, call_id: int, quote: Quote) -> Answer:
        started = clock.now()
        try:
            reply = self.endpoint.provider.complete(
                self.prepared.request,
                self.model.settings,
                max_tokens=quote.max_tokens,
                headers=self.headers,
                interrupt=self.hold.abort,
            )
        except CallError as error:
            if error.usage:
                cost = self.model.price.cost(error.usage) if self.model.price else None
                outcome = Outcome("lost", cost, fault=str(error), usage=error.usage)
            elif error.billed:
                outcome = Outcome("lost", quote.worst_case, estimated=True, fault=str(error))
            else:
                outcome = Outcome("rejected", Decimal(0), fault=str(error))
                turn.tokens = 0
            self.ledger.settle(call_id, quote, outcome)
            self.prepared = self.prepared.after(call_id)
            raise
        latency_ms = (clock.now() - started) * 1000
        route.answered(turn, latency_ms / 1000, _size(reply))
        price, usage = self.model.price, reply.usage
        if usage:
            turn.tokens = usage.prompt + usage.output
        cost = price.cost(usage) if price and usage else None
        outcome = Outcome(
            "answered",
            cost if usage else quote.worst_case,
            not usage,
            reply,
            latency_ms,
            crowded=turn.doubtful,
        )
        try:
            if self.inspect and not cut_by_cap(self.model, reply, quote.max_tokens):
                self.inspect(reply)
        except FaultError as fault:
            outcome = replace(outcome, state="unusable", fault=str(fault))
            raise
        finally:
            self.ledger.settle(call_id, quote, outcome)
        return Answer(call_id, reply, quote.max_tokens, latency_ms, cost)


def _size(reply: Reply) -> float:
    """Roughly the work in a call, as output tokens: reading is far quicker, and starting takes a while."""
    usage = reply.usage or Usage(output=len(reply.message.content) // 4)
    return 20 + usage.output + (usage.prompt - usage.cache_read) / 50


def cut_by_cap(model: StepModel, reply: Reply, max_tokens: int) -> bool:
    return reply.stop == "length" and max_tokens < model.settings.max_tokens
