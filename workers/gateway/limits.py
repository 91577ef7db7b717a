"""A provider's request, token and concurrency limits, shared by all workers through Redis.

Calls are served in order. A worker's threads queue among themselves, and only the first of them stands in
the queue in Redis, so hundreds of waiting calls cost no more than one.
"""

import threading
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import redis
import structlog
from redis.backoff import NoBackoff
from redis.retry import Retry

from workers.interrupt import Interrupt
from workers.settings import ProviderSettings

SLOT_SECONDS = 12.0
POLL_SECONDS = 0.02
OUTAGE_POLL_SECONDS = 0.5
SOCKET_SECONDS = 2

log = structlog.get_logger()

_PRELUDE = """
local state, slots, queue, waiting = unpack(KEYS)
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

local function leave_queue(ticket)
    redis.call('ZREM', queue, ticket)
    redis.call('ZREM', waiting, ticket)
end
"""

# A ticket is "id:tokens". It passes when there is room for it and for every ticket ahead of it.
_ADMIT = """
local ticket = ARGV[1]
local rpm, tpm, width, life = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
redis.call('ZREMRANGEBYSCORE', slots, '-inf', now)
-- It has passed already, and the answer was lost.
if redis.call('ZSCORE', slots, ticket) then return 1 end

for _, dead in ipairs(redis.call('ZRANGEBYSCORE', waiting, '-inf', now)) do leave_queue(dead) end
redis.call('ZADD', queue, 'NX', now, ticket)
redis.call('ZADD', waiting, now + life / 4, ticket)
keep(queue, life)
keep(waiting, life)
local ahead = redis.call('ZRANK', queue, ticket)

if width > 0 and redis.call('ZCARD', slots) + ahead >= width then return 0 end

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
if width > 0 then
    redis.call('ZADD', slots, now + life, ticket)
    keep(slots, life)
end
leave_queue(ticket)
return 1
"""

_LEAVE = """
local ticket, tpm, unused = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
leave_queue(ticket)
redis.call('ZREM', slots, ticket)
if tpm > 0 and unused ~= 0 then take_tokens(tpm, -unused) end
"""

# This also puts back the slots that a wipe has lost.
_RENEW = """
local life = tonumber(ARGV[1])
for index = 2, #ARGV do redis.call('ZADD', slots, now + life, ARGV[index]) end
keep(slots, life)
"""


class Admission:
    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def used(self, tokens: int) -> None:
        """What the call really took. Without this, all that was asked for counts."""
        self.tokens = tokens


class RateLimits:
    def __init__(self, redis_url: str, *, slot_seconds: float = SLOT_SECONDS) -> None:
        self._redis = redis.Redis.from_url(
            redis_url,
            socket_timeout=SOCKET_SECONDS,
            socket_connect_timeout=SOCKET_SECONDS,
            retry=Retry(NoBackoff(), 0),
            max_connections=10_000,
        )
        self._admit, self._leave, self._renew = (
            self._redis.register_script(_PRELUDE + script) for script in (_ADMIT, _LEAVE, _RENEW)
        )
        self._slot_seconds = slot_seconds
        self._lock = threading.Lock()
        self._queues: dict[str, deque[threading.Event]] = {}
        self._slots: dict[str, set[str]] = {}
        self._closed = threading.Event()
        self._renewer = threading.Thread(target=self._renew_slots, name="rate-limit-slots", daemon=True)
        self._renewer.start()

    def close(self) -> None:
        self._closed.set()
        self._renewer.join()
        self._redis.close()

    @contextmanager
    def admit(
        self, name: str, settings: ProviderSettings, *, tokens: int, interrupt: Interrupt
    ) -> Iterator[Admission]:
        """Wait until the provider may be called. Raises `InterruptedWorkError`, and nothing of Redis's."""
        admission = Admission(tokens)
        if not (settings.requests_per_minute or settings.tokens_per_minute or settings.max_concurrency):
            yield admission
            return
        ticket = f"{uuid.uuid4().hex}:{tokens}"
        with self._first_in_line(name, interrupt):
            try:
                self._wait(name, settings, ticket, interrupt)
            except BaseException:
                self._give_back(name, ticket)
                raise
        with self._lock:
            slots = self._slots.setdefault(name, set())
            if settings.max_concurrency:
                slots.add(ticket)
        try:
            yield admission
        finally:
            with self._lock:
                slots.discard(ticket)
            if settings.max_concurrency or settings.tokens_per_minute:
                self._give_back(name, ticket, settings.tokens_per_minute or 0, tokens - admission.tokens)

    @contextmanager
    def _first_in_line(self, name: str, interrupt: Interrupt) -> Iterator[None]:
        turn = threading.Event()
        with self._lock:
            queue = self._queues.setdefault(name, deque())
            queue.append(turn)
            queue[0].set()
        try:
            with interrupt.waking(turn.set):
                turn.wait()
            interrupt.check()
            yield
        finally:
            with self._lock:
                queue.remove(turn)
                if queue:
                    queue[0].set()

    def _wait(self, name: str, settings: ProviderSettings, ticket: str, interrupt: Interrupt) -> None:
        allowances = (settings.requests_per_minute, settings.tokens_per_minute, settings.max_concurrency)
        arguments: list[str | float] = [ticket, *(each or 0 for each in allowances), self._slot_seconds]
        pause = POLL_SECONDS
        while True:
            try:
                if self._admit(_keys(name), arguments):
                    return
                pause = POLL_SECONDS
            except redis.RedisError as error:
                if pause != OUTAGE_POLL_SECONDS:
                    log.warning("calls wait until Redis is back", provider=name, error=str(error))
                pause = OUTAGE_POLL_SECONDS
            interrupt.sleep(pause)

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


def _keys(name: str) -> list[str]:
    return [f"trialyard:limits:{{{name}}}:{part}" for part in ("state", "slots", "queue", "waiting")]
