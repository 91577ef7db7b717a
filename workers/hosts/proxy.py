"""A program's connections to allowed hosts, each carried through the door on the stream of its request."""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import structlog

from orchestrator.trials.record import HostRequest
from workers.blame import Ending, blame
from workers.hosts import asking
from workers.hosts.allowed import AllowedHosts, RefusedError, UnreachableError
from workers.hosts.connection import Connection, News, refusal
from workers.hosts.faults import Fault, fault_told_in
from workers.sandbox.backend import MB
from workers.sandbox.frames import Flow, Knock, Response

log = structlog.get_logger()

MOST_OPEN = 64
MOST_REQUESTS = 10_000
_REQUESTS_KEPT = 200
_FRAMES_AHEAD = 64
_SHORTEST_HANG_SECONDS = 0.4


class Proxy:
    """Its methods are for the thread that watches the door. Each connection waits on threads of its own."""

    def __init__(self, hosts: AllowedHosts, note: Callable[[str], None]) -> None:
        self._hosts = hosts
        self._note = note
        self._news: queue.Queue[tuple[int, News]] = queue.Queue(_FRAMES_AHEAD)
        self._open: dict[int, Connection] = {}
        self._received: Counter[str] = Counter()
        self._threads: list[threading.Thread] = []
        self._asked = 0
        self._trouble: Exception | None = None
        self._slowest: dict[str, float] = {}
        """By host, the longest silence that ended in a reply."""
        self._tunnelled: set[str] = set()
        self.requests: list[HostRequest] = []

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def start(self, stream: int, knock: Knock) -> Response | None:
        """Answers at once only to refuse."""
        self._asked += 1
        if self._asked > MOST_REQUESTS:
            return refusal(429, f"a program makes at most {MOST_REQUESTS:,} requests to hosts")
        try:
            asked = asking.read(knock)
        except ValueError as error:
            log.info("a request to a host could not be read", problem=str(error)[:200], **self._hosts.labels)
            return refusal(400, str(error))
        connection = Connection(self._hosts, asked, stream, self._news)
        try:
            connection.rule = self._hosts.rule_for(asked.host, asked.port)
            self._require_room(connection.rule)
            # One that the program has closed keeps its thread until it has connected or timed out.
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            if len(self._open) >= MOST_OPEN or len(self._threads) >= 2 * MOST_OPEN or stream in self._open:
                raise RefusedError(f"a program has at most {MOST_OPEN} connections open")
        except RefusedError as error:
            connection.problem = str(error)
            if connection.rule:
                self._note_limit(connection)
            self._log(connection)
            return refusal(403, str(error))
        self._open[stream] = connection
        self._threads.append(threading.Thread(target=connection.run, name="host-in", daemon=True))
        self._threads[-1].start()
        return None

    def pass_on(self, stream: int, flow: Flow) -> None:
        """Raises FaultError if the program hangs up on a host that is down."""
        if connection := self._open.get(stream):
            if flow.end and connection.met_outage:
                raise self._outage(connection)
            if flow.end:
                self._end(stream)
            elif connection.asked.method == asking.CONNECT:
                connection.send(flow.data)

    def news(self) -> Iterator[tuple[int, Flow | Response]]:
        """What is ready for the sandbox. Raises FaultError if an allowed host is down."""
        for _ in range(self._news.qsize()):
            stream, news = self._news.get()
            if (connection := self._open.get(stream)) is None:
                continue
            if isinstance(news, UnreachableError):
                raise self._outage(connection)
            if isinstance(news, Flow) and not news.end:
                news = self._counted(connection, news)
            if isinstance(news, Response) or news.end:
                self._end(stream)
            yield stream, news

    def close(self, time_cap: float | None = None) -> Exception | None:
        """A program that ended while an allowed host had yet to take its connection met an outage.

        `time_cap` is given if that is what ended it.
        """
        stuck = next((each for each in self._open.values() if each.met_outage), None)
        for stream, connection in list(self._open.items()):
            if time_cap and connection.dragged > time_cap / 2:
                connection.fault = Ending.LOST, f"was still sending after {connection.dragged:.1f} s"
            self._end(stream)
        return self._outage(stuck) if stuck else None

    def trouble(self, said: Iterable[str]) -> Exception | None:
        """The first thing that a host did wrong. `said` is what the program printed or passed on."""
        if self._trouble is None and self._tunnelled and (fault := fault_told_in(said)):
            hosts = " or ".join(sorted(self._tunnelled)[:3])
            return blame("host", fault[0], f"by the program's account, {hosts} {fault[1]}")
        return self._trouble

    def _counted(self, connection: Connection, flow: Flow) -> Flow:
        self._received[connection.rule] += len(flow.data)
        try:
            self._require_room(connection.rule)
        except RefusedError as error:
            connection.problem = str(error)
            self._note_limit(connection)
            return Flow(end=True)
        return flow

    def _require_room(self, rule: str) -> None:
        if self._received[rule] > (most := self._hosts.rules[rule].max_mb) * MB:
            raise RefusedError(f"the program has received more than {most} MB from this host")

    def _outage(self, connection: Connection) -> Exception:
        problem = connection.problem or "it did not answer in time"
        return blame("host", Ending.UNAVAILABLE, f"{_name(connection)} could not be reached: {problem}")

    def _note_limit(self, connection: Connection) -> None:
        self._note_fault(connection, (Ending.REJECTED, f"was cut off by Trialyard: {connection.problem}"))

    def _note_fault(self, connection: Connection, fault: Fault) -> None:
        self._trouble = self._trouble or blame("host", fault[0], f"{_name(connection)} {fault[1]}")

    def _hang(self, connection: Connection) -> Fault | None:
        """A silence no longer than the host's usual ones only shows that the program ended in mid-request."""
        name, silence = _name(connection), connection.silence
        beside = (each.longest_silence for each in self._open.values() if _name(each) == name)
        self._slowest[name] = max(self._slowest.get(name, 0), connection.longest_silence, *beside)
        if silence > max(_SHORTEST_HANG_SECONDS, self._slowest[name]):
            return Ending.ABANDONED, f"kept the program waiting for {silence:.1f} s with no reply"
        return None

    def _end(self, stream: int) -> None:
        connection = self._open.pop(stream)
        hang = self._hang(connection)
        connection.close()
        if fault := connection.fault or hang:
            self._note_fault(connection, fault)
            connection.problem = connection.problem or f"it {fault[1]}"
        if connection.asked.method == asking.CONNECT and connection.summary().received_bytes:
            self._tunnelled.add(_name(connection))
        self._log(connection)

    def _log(self, connection: Connection) -> None:
        request = connection.summary()
        log.info("a program asked for a host", **request.model_dump(exclude_none=True), **self._hosts.labels)
        if len(self.requests) < _REQUESTS_KEPT:
            self.requests.append(request)
        if request.problem:
            self._note(f"[trialyard: {request.method} {request.host}:{request.port}: {request.problem}]\n")


def _name(connection: Connection) -> str:
    return f"{connection.asked.host}:{connection.asked.port}"
