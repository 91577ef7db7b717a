"""How each model or target has been answering, shared by all workers through Redis.

From that come the pace of calls to one that throttles us, and whether a failure is an outage or one
request's own.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import redis

from orchestrator.jobs.views import WaitKind
from orchestrator.work.queue import TrialClaim
from workers.blame import CallError, Ending
from workers.gateway.line import Line
from workers.holds import Hold

LONGEST_PAUSE_SECONDS = 60.0
_POLL_SECONDS = 0.1

_PRELUDE = """
local state, failing, suspects, answered = unpack(KEYS)
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

-- A pace is soon out of date. Trouble is kept for longer than a call can hang.
local life = 2 * 86400
if now - (redis.call('HGET', state, 'saved_at') or now) > 300 then
    redis.call('HDEL', state, 'gap', 'run_since', 'run_count', 'closed_before')
end

local saved = {}
local fields = redis.call('HGETALL', state)
for index = 1, #fields, 2 do saved[fields[index]] = tonumber(fields[index + 1]) end
-- `gap` is the time between calls. `streak` counts the rounds of failures since a call got through.
local gap, due, streak = saved.gap or 0, saved.due or 0, saved.streak or 0

local function save(...)
    redis.call('HSET', state, 'saved_at', now, ...)
    redis.call('EXPIRE', state, life)
end
"""

_PASS = """
if now < due then return tostring(due - now) end
local pause = saved.pause or 0
-- The call before this one was not turned away, and its answer may be long in coming.
if pause > 0 and (saved.passed_at or 0) > saved.failed_at then pause = pause / 2 end
if gap > 0 or streak > 0 then save('due', now + math.max(gap, pause), 'pause', pause, 'passed_at', now) end
return 0
"""

_ANSWERED = """
local case, sent = ARGV[1], now - tonumber(ARGV[2])
if redis.call('SCARD', answered) < 3 then redis.call('SADD', answered, case) end
redis.call('EXPIRE', answered, life)
redis.call('ZREM', suspects, case)
local answers = (saved.answers or 0) + 1
-- A call that was on its way when the trouble began does not show that it is over.
if streak > 0 and sent < saved.failing_since then
    if saved.throttled == 0 then save('streak', 1, 'pause', 0) end
    save('answers', answers, 'run_count', (saved.run_count or 0) + 1)
    return 1
end

local since, count = saved.run_since or sent, saved.run_count or 0
if streak > 0 then
    redis.call('ZREM', failing, case)
    -- One answer among many failures may be a lull in an outage, so as many answers must follow before
    -- those cases are taken to be at fault themselves.
    local others = redis.call('ZRANGE', failing, 0, -1)
    local needed = (saved.throttled == 1 or #others < 3) and answers or answers + #others - 1
    for _, other in ipairs(others) do redis.call('ZADD', suspects, 'NX', needed, other) end
    redis.call('EXPIRE', suspects, 3600)
    redis.call('DEL', failing)
    local closed = sent - saved.failing_since
    -- A quota opens again within a minute, and allows what got through since it last did. One or two
    -- refusals may be chance, which going slower would not mend.
    if saved.throttled == 1 and streak > 2 and closed < 90 and count > 0 then
        -- A single closing may have been an outage, so only a second one makes the pace stand for a while.
        if saved.closed_before and closed > 5 then save('steady_until', now + 2 * closed) end
        gap = math.min(math.max(gap, (sent - since) / count), 10)
        save('closed_before', 1)
    end
    if streak > 2 then since, count = sent, 0 end
    save('streak', 0, 'pause', 0, 'due', math.min(due, sent + gap))
end
if streak <= 2 and gap > 0 and now > (saved.steady_until or 0) then
    gap = 0.95 * gap / (1 + gap / 120)
    if gap < 0.002 then gap = 0 end
end
save('gap', gap, 'run_since', since, 'run_count', count + 1, 'answers', answers)
return gap > 0 and 1 or 0
"""

_FAILED = """
local case, sent, throttled = ARGV[1], now - tonumber(ARGV[2]), tonumber(ARGV[3])
local asked, first_pause = tonumber(ARGV[4]), tonumber(ARGV[5])
local needed = tonumber(redis.call('ZSCORE', suspects, case))
local suspect = needed and needed <= (saved.answers or 0) and 1 or 0
-- Under a quota, some calls get through while others are turned away through no fault of their own.
if throttled == 1 then redis.call('ZREM', suspects, case) end
if suspect == 0 or throttled == 1 then
    redis.call('ZADD', failing, 'NX', now, case)
    redis.call('EXPIRE', failing, life)
    -- Calls that were already on their way belong to the same round.
    if streak == 0 or sent >= saved.failed_at then
        streak = streak + 1
        if streak == 1 then save('failing_since', now) end
        local pause = streak > 2 and first_pause * 2 ^ math.min(streak - 2, 4) or 0
        due = math.max(due, now + pause)
        save('streak', streak, 'failed_at', now, 'pause', pause, 'throttled', throttled)
    end
    save('due', math.max(due, now + asked))
end
local others_answered = 0
for _, other in ipairs(redis.call('SMEMBERS', answered)) do
    if other ~= case and not redis.call('ZSCORE', failing, other) then others_answered = 1 end
end
return {suspect, redis.call('ZCARD', failing), others_answered, streak}
"""


@dataclass(frozen=True)
class Source:
    """Whose call it is, and to what."""

    name: str
    """A model as `provider/model`, or a target."""
    job_id: str
    case_id: str
    step: str
    holdout: bool = False

    @classmethod
    def of(cls, claim: TrialClaim, name: str, step: str) -> Self:
        return cls(name, claim.job_id, claim.case_id, step, claim.holdout)

    def describe(self, error: CallError, *, lasting: bool = False) -> str:
        """For all who can see the job. A server may quote the request, which is kept with its trial alone."""
        hidden = error.rule.may_be_the_request and (lasting or self.holdout)
        said = str(error).partition(": ")[0] if hidden else error
        return f"{self.name}: {said}"


@dataclass(frozen=True)
class Diagnosis:
    is_outage: bool
    """False where others get through, or too few have tried to tell: the request may be at fault."""
    rounds: int
    """How often in a row the trouble has been met."""


class Health:
    def __init__(self, store: redis.Redis) -> None:
        self._pass, self._answered, self._failed = (
            store.register_script(_PRELUDE + script) for script in (_PASS, _ANSWERED, _FAILED)
        )
        self._lines: dict[str, Line] = defaultdict(Line)
        self._troubles: dict[str, tuple[WaitKind, str]] = {}
        """Why calls to each of these names are paced. Calls to the others need not ask."""

    def wait(self, source: Source, hold: Hold) -> None:
        """Until the pace allows another call."""
        if trouble := self._troubles.get(source.name):
            with hold.waiting(*trouble):
                self._lines[source.name].wait(
                    hold, lambda: min(float(self._pass(_keys(source))), _POLL_SECONDS)
                )

    def answered(self, source: Source, seconds: float) -> None:
        """`seconds` is how long ago the call was sent."""
        with suppress(redis.RedisError):
            if self._answered(_keys(source), [_case(source), seconds]):
                self._troubles.setdefault(source.name, ("rate_limit", f"{source.name} has turned calls away"))
            else:
                self._troubles.pop(source.name, None)

    def failed(
        self, source: Source, seconds: float, error: CallError, first_pause: float, *, in_outage: bool
    ) -> Diagnosis:
        """For an ending that an outage can bring. `in_outage` is whether the job is known to be in one."""
        assert error.rule.outage_at is not None
        self._troubles[source.name] = wait_kind(error), source.describe(error, lasting=True)
        asked = min(error.retry_after or 0, LONGEST_PAUSE_SECONDS)
        arguments: list[str | float] = [_case(source), seconds, int(error.ending is Ending.THROTTLED)]
        try:
            suspect, failing, others_answered, rounds = self._failed(
                _keys(source), [*arguments, asked, first_pause]
            )
        except redis.RedisError:
            return Diagnosis(is_outage=True, rounds=0)
        # In a small job, fewer cases are all that there are. Their word will do where asking again is free.
        widespread = failing >= error.rule.outage_at or (failing and not (others_answered or error.billed))
        # A case that is itself in doubt is in an outage only if other cases show one.
        is_outage = (
            widespread and error.ending is not Ending.THROTTLED if suspect else widespread or in_outage
        )
        return Diagnosis(bool(is_outage), rounds)


def wait_kind(error: CallError) -> WaitKind:
    return "rate_limit" if error.ending is Ending.THROTTLED else "outage"


def _case(source: Source) -> str:
    return f"{source.job_id}/{source.case_id}"


def _keys(source: Source) -> list[str]:
    parts = ("state", "failing", "suspects", f"answered:{source.job_id}")
    return [f"trialyard:health:{{{source.name}}}:{part}" for part in parts]
