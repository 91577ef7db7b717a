"""Sending one call to a provider: within its rate limits, reserved first, settled after, and retried."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

import tenacity

from orchestrator.calls.journal import Answer, Outcome
from orchestrator.calls.messages import Reply
from orchestrator.jobs.views import StepModel
from orchestrator.work.queue import TrialClaim
from workers import clock
from workers.blame import CallError, blame
from workers.gateway.conversation import Prepared
from workers.gateway.endings import DroppedError, FaultError
from workers.gateway.ledger import Ledger
from workers.gateway.limits import RateLimits
from workers.gateway.purse import Quote
from workers.interrupt import Interrupt
from workers.leases import Hold
from workers.providers.provider import Provider
from workers.settings import ProviderSettings

_LONGEST_PAUSE_SECONDS = 60.0

Inspect = Callable[[Reply], None]
"""Raises FaultError for a reply that must not be used, now or by a later attempt."""


@dataclass(frozen=True)
class Endpoint:
    settings: ProviderSettings
    provider: Provider
    limits: RateLimits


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
    sent_at: float = 0

    def send(self) -> Answer:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda e: isinstance(e, CallError) and e.rule.action == "retry"
            ),
            stop=tenacity.stop_after_attempt(self.endpoint.settings.max_retries + 1),
            wait=self._backoff,
            sleep=self.hold.interrupt.sleep,
            reraise=True,
        )
        try:
            return retrying(self._try_once)
        except CallError as error:
            raise blame("provider", error.ending, f"{self.model.settings.model}: {error}") from None

    def _try_once(self) -> Answer:
        with self.ledger.purse.holding(self.model, self.prepared.input_bound, self.hold.interrupt) as quote:
            return self._try_within(quote)

    def _try_within(self, quote: Quote) -> Answer:
        bound = self.prepared.input_bound
        self.ledger.wait_for_admission(quote)
        endpoint, name = self.endpoint, self.model.settings.provider
        # The reservation comes last: one that waited on a rate limit would be charged if the worker died.
        while True:
            tokens = bound + quote.max_tokens
            with endpoint.limits.admit(
                name, endpoint.settings, tokens=tokens, interrupt=self.hold.interrupt
            ) as turn:
                self.hold.interrupt.check()
                if self.drop and self.drop.is_set():
                    turn.used(0)
                    raise DroppedError
                call_id = self.ledger.reserve(self.step, self.model, self.prepared, quote)
                if call_id is not None:
                    self.drop = None
                    return self._exchange(call_id, quote, turn.used)
                turn.used(0)
            self.ledger.wait_for_room(quote)

    def _exchange(self, call_id: int, quote: Quote, count_tokens: Callable[[int], None]) -> Answer:
        started = self.sent_at = clock.now()
        try:
            reply = self.endpoint.provider.complete(
                self.prepared.request,
                self.model.settings,
                max_tokens=quote.max_tokens,
                headers=self.headers,
                interrupt=self.hold.abort,
            )
        except CallError as error:
            if error.billed:
                outcome = Outcome("lost", quote.worst_case, estimated=True, fault=str(error))
            else:
                outcome = Outcome("rejected", Decimal(0), fault=str(error))
                count_tokens(0)
            self.ledger.settle(call_id, quote, outcome)
            self.prepared = self.prepared.after(call_id)
            raise
        latency_ms = (clock.now() - started) * 1000
        price, usage = self.model.price, reply.usage
        if usage:
            count_tokens(usage.prompt + usage.output)
        cost = price.cost(usage) if price and usage else None
        outcome = Outcome("answered", cost if usage else quote.worst_case, not usage, reply, latency_ms)
        try:
            if self.inspect and not cut_by_cap(self.model, reply, quote.max_tokens):
                self.inspect(reply)
        except FaultError as fault:
            outcome = replace(outcome, state="unusable", fault=str(fault))
            raise
        finally:
            self.ledger.settle(call_id, quote, outcome)
        return Answer(call_id, reply, quote.max_tokens, latency_ms, cost)

    def _backoff(self, state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        asked = error.retry_after if isinstance(error, CallError) else None
        doubled = self.endpoint.settings.retry_seconds * 2.0 ** (state.attempt_number - 1)
        pause = max(asked or 0, doubled / 2)
        return min(pause, _LONGEST_PAUSE_SECONDS) + random.uniform(
            0, min(doubled, _LONGEST_PAUSE_SECONDS) / 2
        )


def cut_by_cap(model: StepModel, reply: Reply, max_tokens: int) -> bool:
    return reply.stop == "length" and max_tokens < model.settings.max_tokens
