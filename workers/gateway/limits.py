"""A server's request, token and concurrency limits, shared by all workers through Redis.

The operator may state them. Where a server might queue calls instead of refusing them, its concurrency is
also found from how it answers.
"""

import json
import math
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import redis

from workers.gateway import queueing
from workers.gateway.health import Source
from workers.gateway.line import Line
from workers.gateway.queueing import Sample, Timing
from workers.holds import Hold

SLOT_SECONDS = 12.0
_POLL_SECONDS = 0.02
_ASSESS_EVERY_SECONDS = 0.05
_LOOK_EVERY_SECONDS = 0.25

_PRELUDE = """
local state, slots, queue, waiting, found, samples = unpack(KEYS)
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function tokens_left(per_minute)
    local saved = redis.call('HMGET', state, 'tokens', 'at')
    if not saved[1] then return per_minute end
    return math.min(per_minute, saved[1] + math.max(0, now - saved[2]) * per_minute / 60)
end

local function keep(key, seconds)
    redis.call('EXPIRE', key, math.max(redis.call('TTL', key), math.ceil(seconds) + 120))
end

local function take_tokens(per_minute, count)
    local left = math.min(per_minute, tokens_left(per_minute) - count)
    redis.call('HSET', state, 'tokens', left, 'at', now)
    keep(state, (per_minute - left) * 60 / per_minute)
end

-- Calls that hang, or a first one that takes minutes, must not hold up the rest for as long.
local function doublings(silence, usual)
    return math.min(math.floor(silence / math.max(5, 3 * (usual or 0))), 12)
end

local function leave_queue(ticket)
    redis.call('ZREM', queue, ticket)
    redis.call('ZREM', waiting, ticket)
end
"""

# A ticket is "id:tokens". It passes when there is room for it and for every ticket ahead of it, and is
# told how many calls are then open.
_ADMIT = """
local ticket = ARGV[1]
local rpm, tpm, width, life = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local first_width, alone = tonumber(ARGV[6]), ARGV[7] == '1'
redis.call('ZREMRANGEBYSCORE', slots, '-inf', now)
-- It has passed already, and the answer was lost.
local open = redis.call('ZCARD', slots)
if redis.call('ZSCORE', slots, ticket) then return open end

for _, dead in ipairs(redis.call('ZRANGEBYSCORE', waiting, '-inf', now)) do leave_queue(dead) end
redis.call('ZADD', queue, 'NX', now, ticket)
redis.call('ZADD', waiting, now + life / 4, ticket)
keep(queue, life)
keep(waiting, life)
local ahead = redis.call('ZRANK', queue, ticket)

if width > 0 and open + ahead >= width then return 0 end

if first_width > 0 then
    local saved = redis.call('HMGET', found, 'width', 'heard_at', 'usual', 'sent_at', 'alone')
    if alone and open + ahead > 0 or saved[5] and redis.call('ZSCORE', slots, saved[5]) then return 0 end
    local usual, silence = tonumber(saved[3]) or 0, open > 0 and now - (saved[2] or now) or 0
    if open + ahead >= (saved[1] or first_width) * 2 ^ doublings(silence, usual) then return 0 end
    -- The first few go apart, so that they reach a slow server in the order of their levels.
    if open > 0 and open < 8 and usual > 0.2 and now - (saved[4] or 0) < 0.02 then return 0 end
end

-- Requests are paced, as providers expect. A burst may run a second early, hence 61.
local gap = rpm > 0 and 61 / rpm or 0
local due = math.max(now, tonumber(redis.call('HGET', state, 'due')) or 0)
if rpm > 0 and due + ahead * gap > now + 1 then return 0 end

if tpm > 0 then
    -- A request larger than the allowance needs all of it, and leaves a debt.
    local needed = 0
    for _, each in ipairs(redis.call('ZRANGE', queue, 0, ahead)) do
        needed = needed + math.min(tpm, tonumber(string.match(each, '%d+$')))
    end
    if tokens_left(tpm) < needed then return 0 end
    take_tokens(tpm, tonumber(string.match(ticket, '%d+$')))
end
if rpm > 0 then
    redis.call('HSET', state, 'due', due + gap)
    keep(state, gap)
end
if first_width > 0 then
    redis.call('HSET', found, 'sent_at', now)
    if alone then redis.call('HSET', found, 'alone', ticket) end
    redis.call('HSETNX', found, 'width', first_width)
    if open == 0 then redis.call('HSET', found, 'heard_at', now) end
    keep(found, 3600)
end
redis.call('ZADD', slots, now + life, ticket)
keep(slots, life)
leave_queue(ticket)
return open + 1
"""

_LEAVE = """
local ticket, tpm, unused = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
leave_queue(ticket)
redis.call('ZREM', slots, ticket)
if tpm > 0 and unused ~= 0 then take_tokens(tpm, -unused) end
"""

_ANSWERED = """
local seconds, window, wanted = tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4] == '1'
local last_level = math.max(redis.call('ZCARD', slots), 1)
redis.call('RPUSH', samples, string.format('[%s,%d,%.4f]', ARGV[1], last_level, now))
redis.call('LTRIM', samples, -window, -1)
redis.call('EXPIRE', samples, 3600)
local saved = redis.call('HMGET', found, 'width', 'heard_at', 'usual', 'shown_at')
local has_queued = saved[4] and now - saved[4] < 3600 and 1 or 0
local width, usual = tonumber(saved[1]) or 1, tonumber(saved[3]) or seconds
-- What a silence has opened stays open, until the answers show a queue.
if doublings(now - (saved[2] or now), saved[3]) > 0 then width = math.max(width, last_level) end
redis.call('HSET', found, 'width', width, 'heard_at', now, 'usual', 0.8 * usual + 0.2 * seconds)
keep(found, 3600)
if not wanted and tonumber(ARGV[5]) < width then return {width, has_queued, ''} end
return {width, has_queued, table.concat(redis.call('LRANGE', samples, 0, -1), ',')}
"""

_RESIZE = """
local job, width, holds_back = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1'
local saved = redis.call('HMGET', found, 'width', 'held_by', 'held_until', 'usual')
if ARGV[4] == '1' then redis.call('HSET', found, 'shown_at', now) end
local held = saved[2] and saved[2] ~= job and tonumber(saved[3]) > now
if held and width >= tonumber(saved[1]) then return end
local seconds = holds_back and math.max(10, 5 * (saved[4] or 0)) or 0
redis.call('HSET', found, 'width', width, 'held_by', job, 'held_until', now + seconds)
keep(found, 3600)
"""

_LOOK = """
return {redis.call('ZCOUNT', slots, now, '+inf') + redis.call('ZCOUNT', waiting, now, '+inf'),
        table.concat(redis.call('LRANGE', samples, 0, -1), ',')}
"""

# This also puts back the slots that a wipe has lost.
_RENEW = """
local life = tonumber(ARGV[1])
for index = 2, #ARGV do redis.call('ZADD', slots, now + life, ARGV[index]) end
keep(slots, life)
"""


@dataclass(frozen=True)
class Limits:
    server: str
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    max_concurrency: int | None = None
    first_width: int | None = None
    """The concurrency to start from, for a server that might queue calls. None for one that never does."""

    @property
    def apply(self) -> bool:
        return any((self.requests_per_minute, self.tokens_per_minute, self.max_concurrency, self.first_width))


@dataclass
class Admission:
    tokens: int
    """What the call is taken to have used. All that was asked for counts, unless this is changed."""
    level: int = 0
    doubtful: bool = False
    """Its time may hold a wait behind our other calls."""
    sample: Sample | None = None
    """Set if it is worth asking `timing` how long that wait was."""


class RateLimits:
    def __init__(self, store: redis.Redis, *, slot_seconds: float = SLOT_SECONDS) -> None:
        self._admit, self._leave, self._renew, self._answered, self._resize = (
            store.register_script(_PRELUDE + script)
            for script in (_ADMIT, _LEAVE, _RENEW, _ANSWERED, _RESIZE)
        )
        self._look = store.register_script(_PRELUDE + _LOOK)
        self._slot_seconds = slot_seconds
        self._lock = threading.Lock()
        self._lines: dict[str, Line] = defaultdict(Line)
        self._slots: dict[str, set[str]] = defaultdict(set)
        self._clear: dict[str, tuple[str, float]] = {}
        """For each server, the job whose calls showed no queue, and until when that will do."""
        self._closed = threading.Event()
        self._renewer = threading.Thread(target=self._renew_slots, name="rate-limit-slots", daemon=True)
        self._renewer.start()

    def close(self) -> None:
        self._closed.set()
        self._renewer.join()

    @contextmanager
    def admit(self, limits: Limits, hold: Hold, *, tokens: int) -> Iterator[Admission]:
        """Wait until the server may be called. Raises `InterruptedWorkError`, and nothing of Redis's."""
        admission, name = Admission(tokens), limits.server
        if not limits.apply:
            yield admission
            return
        ticket = f"{uuid.uuid4().hex}:{tokens}"
        stated = (limits.requests_per_minute, limits.tokens_per_minute, limits.max_concurrency)
        arguments: list[str | float] = [ticket, *(each or 0 for each in stated), self._slot_seconds]

        def ask() -> float:
            admission.level = self._admit(_keys(name), [*arguments, limits.first_width or 0, int(hold.alone)])
            return 0 if admission.level else _POLL_SECONDS

        try:
            with hold.waiting("capacity", f"{name} is being sent as many calls as it can take"):
                self._lines[name].wait(hold, ask)
        except BaseException:
            self._give_back(name, ticket)
            raise
        with self._lock:
            self._slots[name].add(ticket)
        try:
            yield admission
        finally:
            with self._lock:
                self._slots[name].discard(ticket)
            self._give_back(name, ticket, limits.tokens_per_minute or 0, tokens - admission.tokens)
            self._lines[name].nudge()

    def answered(self, limits: Limits, source: Source, call: Admission, size: float, seconds: float) -> None:
        """Learn from a call that still has its place."""
        if not limits.first_width:
            return
        name, now, is_slow = limits.server, time.monotonic(), seconds > queueing.QUICK_SECONDS
        # A fit takes a millisecond, so a server that answers many calls a second has it made for some.
        job_id, until = self._clear.get(name, ("", 0))
        wanted = is_slow and (job_id != source.job_id or now >= until)
        sample = json.dumps([source.job_id, source.step, call.level, round(size, 1), round(seconds, 4)])[1:-1]
        call.doubtful = may_have_waited = is_slow and call.level > 1
        with suppress(redis.RedisError):
            arguments: list[str | float] = [sample, seconds, queueing.WINDOW, int(wanted), call.level]
            width, has_queued, kept = self._answered(_keys(name), arguments)
            call.doubtful = may_have_waited and bool(has_queued)
            if not kept:
                return
            window = _window(kept)
            found = queueing.assess(window, width)
            self._clear[name] = source.job_id, now + _ASSESS_EVERY_SECONDS * found.is_clear
            if found.holds_back or found.width != width:
                signs = int(found.holds_back), int(found.shows_queue)
                self._resize(_keys(name), [source.job_id, found.width, *signs])
            if is_slow and not found.is_clear and max(call.level, window[-1].last_level) > 1:
                call.doubtful, call.sample = True, window[-1]

    def timing(self, limits: Limits, sample: Sample, hold: Hold) -> Timing:
        """Wait, for a call that has left its place, until later calls have shown whether it was queued."""
        timing, seen, idle_looks, deadline = Timing(doubtful=True), b"", 0, math.inf
        with suppress(redis.RedisError), hold.calling():
            while idle_looks < 3 and time.monotonic() < deadline:
                calls, kept = self._look(_keys(limits.server))
                if kept != seen:
                    if sample not in (window := _window(kept)):
                        break
                    timing, seen, idle_looks = queueing.time_of(window, window.index(sample)), kept, 0
                    # Had it been in a line, the next call in that line would soon be answered too.
                    deadline = time.monotonic() + 3 * sample.seconds
                if timing.final:
                    break
                idle_looks = 0 if calls else idle_looks + 1
                hold.interrupt.sleep(_LOOK_EVERY_SECONDS)
        return timing

    def _give_back(self, name: str, ticket: str, tokens_per_minute: int = 0, unused: int = 0) -> None:
        # Whatever cannot be given back now runs out by itself.
        with suppress(redis.RedisError):
            self._leave(_keys(name), [ticket, tokens_per_minute, unused])

    def _renew_slots(self) -> None:
        while not self._closed.wait(self._slot_seconds / 6):
            with self._lock:
                held = {name: set(tickets) for name, tickets in self._slots.items() if tickets}
            for name, tickets in held.items():
                with suppress(redis.RedisError):
                    self._renew(_keys(name), [self._slot_seconds, *tickets])
                # A call that ended meanwhile has just had its slot put back.
                with self._lock:
                    ended = tickets - self._slots[name]
                for ticket in ended:
                    self._give_back(name, ticket)


def _window(kept: bytes) -> list[Sample]:
    return [Sample(*each) for each in json.loads(b"[%b]" % kept)]


def _keys(name: str) -> list[str]:
    parts = ("state", "slots", "queue", "waiting", "found", "samples")
    return [f"trialyard:limits:{{{name}}}:{part}" for part in parts]
