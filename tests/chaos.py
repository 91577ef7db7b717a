"""One job run twice: calmly, and while its processes, servers, sandboxes and provider fail around it.

The seed fixes what the model answers, which calls meet a fault, and the order of the other faults. Where
those land depends on timing. Two more jobs share the storm: one runs out of budget, and one into its caps.
"""

import random
import signal
import socket
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from queue import SimpleQueue

import httpx2
import psutil
from redis import Redis

from tests.model_server import Drop, ModelServer, Raw, Say
from tests.service import TOKEN, Service, billed, eventually, freeze, ok, settings_for

TRIALS_PER_CASE = 4
CAP_USD = Decimal("0.05")
_TIGHT_CAP_USD = Decimal("0.01")
_MAX_TOKENS = 200
_WORKERS = 3
_LEASE_SECONDS = 4
_FAULTY_SHARE = 0.15
_YEAR_2000 = datetime(2000, 1, 1, tzinfo=UTC)
_ENDED = "SELECT count(*) FROM trials WHERE job_id = %s AND status NOT IN ('queued', 'running')"
_TRIED_AGAIN = "SELECT count(*) FROM trials WHERE job_id NOT IN (%s, %s) AND attempts > 1"
_PROVIDER = """
[providers.stormy]
kind = "{kind}"
base_url = "{url}"
retry_seconds = 0.05
timeout_seconds = 5
prices.m = {{input = 2, output = 10, cache_write = 2}}
prices.endless = {{input = 2, output = 10, cache_write = 2}}
"""
_PROVIDER_FAULTS = {
    "429": Raw(429, {"error": {"message": "Slow down."}}, {"Retry-After": "0"}),
    "500": Raw(500, {"error": {"message": "Something broke."}}),
    "529": Raw(529, {"error": {"message": "Overloaded."}}),
    "HTML": Raw(200, "<html>Sign in to the proxy</html>", {"Content-Type": "text/html"}),
    "half a reply": Drop("A reply that is cut off in the middle."),
    "a closed connection": Drop(),
    "silence": Drop(),
}
_OUTAGE = Raw(503, {"error": {"message": "Down for repairs."}})
_PARKED = """
    SELECT job_id, case_id, index FROM trials JOIN jobs ON jobs.id = job_id
    WHERE job_id = %s AND outage_of IS NOT NULL AND trials.status = 'queued' AND record IS NULL
      AND EXISTS (SELECT FROM calls WHERE trial_id = trials.id)
"""
_HOLDER = """
    SELECT worker_id FROM units JOIN trials ON trials.id = trial_id
    WHERE trials.job_id = %s AND case_id = %s AND index = %s
"""


class Model:
    """An agent that looks, adds as often as the seed says for its trial, and stops. `endless` only looks."""

    def __init__(self, seed, seconds_per_call):
        self.seed = seed
        self.seconds_per_call = seconds_per_call
        self.stormy = False
        self.faults = Counter()
        self.met = set()
        self.down = False
        self.turned_away = set()
        """The ids of the requests that met an outage."""
        self.watched = set()
        """Trials whose next call is put in `caught`, and hangs until its worker has been killed."""
        self.caught = SimpleQueue()
        self._lock = threading.Lock()

    def __call__(self, seen):
        call = _call_of(seen)
        if self.down:
            self.turned_away.add(id(seen))
            return _OUTAGE
        if call[:-1] in self.watched:
            self.watched, killed = set(), threading.Event()
            self.caught.put((call[:-1], killed))
            killed.wait(4)
        if fault := self._fault_for(call):
            time.sleep(6 if fault == "silence" else 0)
            return _PROVIDER_FAULTS[fault]
        # So that calls are in flight when a fault lands, and the job outlasts the faults on a quick machine.
        time.sleep(self.seconds_per_call * self.stormy)
        if seen.model == "endless":
            return Say(tool_calls=[("look", {})], output_tokens=seen.max_tokens)
        plan = ["look"] + ["add"] * self.adds(seen.case, seen.trial)
        return Say(tool_calls=[(plan[call[-1]], {})]) if call[-1] < len(plan) else "Done."

    def adds(self, case, trial):
        return random.Random(f"{self.seed} {case} {trial}").choice([0, 1, 1, 1, 2])

    def _fault_for(self, call):
        """A call meets one at most, so that it stays within its retries."""
        if not self.stormy or random.Random(f"{self.seed} {call[1:]}").random() >= _FAULTY_SHARE:
            return None
        with self._lock:
            if call in self.met:
                return None
            self.met.add(call)
            fault = list(_PROVIDER_FAULTS)[self.faults.total() % len(_PROVIDER_FAULTS)]
            self.faults[fault] += 1
        return fault


def _call_of(seen):
    return seen.job, seen.case, seen.trial, sum(message["role"] == "assistant" for message in seen.messages)


class SecondApi:
    """The one that gets killed. It is asked about a job all through the storm."""

    def __init__(self, service):
        self._service = service
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = str(probe.getsockname()[1])
        self._process = service.start("api", "--port", self._port)
        self._answered_by = None
        self.reports = []

    def kill(self):
        eventually(self.has_answered)
        self._process.kill()
        self._process.wait()
        self._process = self._service.start("api", "--port", self._port)

    def has_answered(self):
        return self._answered_by is self._process

    @contextmanager
    def polled(self, job_id):
        over = threading.Event()
        with ThreadPoolExecutor() as pool:
            polling = pool.submit(self._poll, job_id, over)
            try:
                yield
            finally:
                over.set()
                polling.result()

    def _poll(self, job_id, over):
        """It may be away, or say that the database is. Any other answer has to be a report."""
        with self._service.client(TOKEN) as client:
            while not over.wait(0.5):
                asked = self._process
                with suppress(httpx2.TransportError):
                    answer = client.get(f"http://127.0.0.1:{self._port}/v1/jobs/{job_id}/report")
                    if answer.status_code != 503:
                        self.reports.append(ok(answer))
                        self._answered_by = asked


class Havoc:
    """Three workers, two APIs and two schedulers, and what can be done to them."""

    def __init__(self, service, model, postgres, redis, seed, concurrency):
        self._model = model
        self._service, self._postgres, self._redis = service, postgres, redis
        self._dice = random.Random(seed)
        self._concurrency = concurrency
        self._schedulers = [service.scheduler, service.start("scheduler")]
        self._schedulers_started = 2
        self.api = SecondApi(service)
        self.sandboxes = set()
        self.slots_hit = 0
        """The most calls that its faults can have cut off."""
        self.slots_frozen = 0
        self.job_id = None
        """Whose parked trials are watched. Those of the jobs with tight limits may end with no more calls."""
        self.parked = 0

    def faults(self):
        every = [
            *(self.kill_a_worker, self.kill_a_scheduler, self.api.kill, self.freeze_a_worker),
            *(self.restart_postgres, self.restart_redis, self.wipe_redis),
            *(self.kill_a_fork_server, self.kill_single_sandboxes, self.kill_parked_trials),
        ]
        return self._dice.sample(every, len(every))

    def kill_a_worker(self):
        self._kill(self._busy_worker())

    def kill_parked_trials(self):
        """Through an outage, the worker that parks them is killed, and then the one that resumes one."""
        worker = self._busy_worker()
        self._model.down = True
        eventually(lambda: self._service.sql(_PARKED, self.job_id))
        self._kill(worker)
        self.wipe_redis()
        # One whose call was lost is parked first, and at the back of the queue, so several are watched.
        eventually(lambda: len(self._service.sql(_PARKED, self.job_id)) >= 3)
        self._model.watched = set(self._service.sql(_PARKED, self.job_id))
        self.parked += len(self._model.watched)
        self._model.down = False
        trial, killed = self._model.caught.get(timeout=90)
        [(holder,)] = self._service.sql(_HOLDER, *trial)
        self._kill(self._service.worker_named(holder))
        killed.set()

    def _kill(self, worker):
        worker.kill()
        worker.wait()
        self.slots_hit += self._concurrency
        self._service.start_worker()

    def kill_a_scheduler(self):
        self._schedulers.pop(self._dice.randrange(2)).kill()
        self._schedulers.append(self._service.start("scheduler"))
        self._schedulers_started += 1

    def freeze_a_worker(self):
        worker = self._busy_worker()
        freeze(worker)
        time.sleep(_LEASE_SECONDS + 2)
        worker.send_signal(signal.SIGCONT)
        self.slots_hit += self._concurrency
        self.slots_frozen += self._concurrency

    def restart_postgres(self):
        # A process that finds no database as it starts exits, and nothing here would start it again.
        eventually(self._all_have_started)
        self._postgres.stop()
        self._postgres.start()
        self.slots_hit += _WORKERS * self._concurrency

    def restart_redis(self):
        self._redis.stop()
        self._redis.start()

    def wipe_redis(self):
        with Redis.from_url(self._redis.url) as client:
            client.flushall()

    def kill_a_fork_server(self):
        """With the bubblewrap around it, and every sandbox that it made."""
        for process in _children(self._busy_worker()):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.slots_hit += self._concurrency

    def kill_single_sandboxes(self):
        """Every other one of a worker's, by its supervisor or its driver. Their fork server lives on."""
        for supervisor in eventually(lambda: _supervisors(self._busy_worker()))[::2]:
            self.slots_hit += 1
            with suppress(psutil.NoSuchProcess):
                self._dice.choice([supervisor, *supervisor.children()]).kill()

    def _all_have_started(self):
        logs = self._service.logs()
        return (
            logs.count("worker started") == len(self._service.workers)
            and logs.count("scheduler started") == self._schedulers_started
            and self.api.has_answered()
        )

    def _busy_worker(self):
        def busy():
            return [worker for worker in self._service.workers if worker.poll() is None and _children(worker)]

        worker = self._dice.choice(eventually(busy))
        self.sandboxes.update(_children(worker))
        return worker


def _children(worker):
    return psutil.Process(worker.pid).children(recursive=True)


def _supervisors(worker):
    """Under a worker is bubblewrap, then a fork server, then a supervisor for each sandbox."""
    with suppress(psutil.NoSuchProcess):
        servers = [server for bwrap in psutil.Process(worker.pid).children() for server in bwrap.children()]
        return [supervisor for server in servers for supervisor in server.children()]
    return []


@contextmanager
def _running(database_url, redis, folder, model, kind, concurrency):
    with ModelServer(model) as server:
        provider = _PROVIDER.format(kind=kind, url=server.url + "/v1" * (kind == "openai"))
        options = {"workers": _WORKERS, "concurrency": concurrency, "lease_seconds": _LEASE_SECONDS}
        with Service(
            database_url, redis.url, folder, settings_for(server.url, provider), **options
        ) as service:
            try:
                yield server, service
            except BaseException:
                print(service.logs())
                raise


def run(postgres, database_url, redis, folder, *, trials, seed, rounds=1, kind="anthropic", concurrency=8):
    """Raises AssertionError for a promise that was broken. Otherwise gives figures to print."""
    model = Model(seed, seconds_per_call=rounds * 20 * _WORKERS * concurrency / (3 * trials))
    with _running(database_url, redis, folder, model, kind, concurrency) as (server, service):
        havoc = Havoc(service, model, postgres, redis, seed, concurrency)
        test_set = service.counter(trials // TRIALS_PER_CASE)
        settings = {"model": "stormy/m", "max_tokens": _MAX_TOKENS}
        job = {"trials": TRIALS_PER_CASE, "caps": {"usd": str(CAP_USD)}, "budget_usd": str(trials * CAP_USD)}
        calm = service.submit(test_set, settings, **job)
        _wait_for(service, calm)
        calls = len(server.requests)
        tight_budget = billed(server.requests) / 2
        scant, low = {"budget_usd": str(tight_budget)}, {"caps": {"usd": str(_TIGHT_CAP_USD)}}
        few = service.counter(max(1, trials // 100), name="few")
        nightly = {"test_set": service.counter(name="nightly"), "models": {"default": settings}}
        ok(service.http.post("/v1/schedules", json={"name": "nightly", "cron": "0 3 1 1 *", "job": nightly}))

        model.stormy = True
        stormy = havoc.job_id = service.submit(test_set, settings, **job)
        faults = [fault for _ in range(rounds) for fault in havoc.faults()]
        with havoc.api.polled(stormy):
            for done, fault in enumerate(faults, 1):
                due = trials * done // (len(faults) + 2)
                eventually(lambda due=due: service.sql(_ENDED, stormy)[0][0] >= due, 600)
                # A third would make the trial an error, as it should.
                eventually(lambda: not service.sql("SELECT 1 FROM units WHERE faults >= 2"))
                service.sql("UPDATE schedules SET next_due_at = %s", _YEAR_2000 + timedelta(days=done))
                if done == len(faults) // 3:  # They are short, and would be over before the first fault.
                    tight = service.submit(test_set, settings, **job | low | scant)
                    capped = service.submit(few, settings | {"model": "stormy/endless"}, trials=2, **low)
                fault()
            _wait_for(service, stormy)
            eventually(lambda: not service.sql("SELECT 1 FROM jobs WHERE finished_at IS NULL"))
            eventually(lambda: not service.sandboxes() and not any(map(_is_alive, havoc.sandboxes)))
            report = service.finish(stormy)
            eventually(lambda: havoc.api.has_answered() and havoc.api.reports[-1] == report)

        def sent_by(job_id):
            return [seen for seen in server.requests if seen.job == job_id]

        assert set(model.faults) == set(_PROVIDER_FAULTS)
        again = service.sql(_TRIED_AGAIN, calm, tight)[0][0]
        assert again, "no fault of a process landed on a trial"
        _check_progress(havoc.api.reports, trials)
        _check_results(service, model, calm, stormy, trials)
        requests = sent_by(stormy)
        _check_money(service, stormy, requests, CAP_USD, trials * CAP_USD)
        _check_money(service, tight, sent_by(tight), _TIGHT_CAP_USD, tight_budget)
        _check_money(service, capped, sent_by(capped), _TIGHT_CAP_USD, trials * _TIGHT_CAP_USD)
        _check_limits_were_met(service, tight, capped)
        repeated = _check_repeats(service, stormy, requests, calls)
        provider_faults = sum(job_id == stormy for job_id, *_ in model.met)
        cut_off = _check_repeats_were_in_flight(server.requests, model, havoc)
        return {
            "trials": report["trials"],
            "faults of processes and servers": len(faults),
            "faults of the provider": provider_faults,
            "trials with more than one attempt": again,
            "trials parked when their worker was killed": havoc.parked,
            "calls": calls,
            "calls sent again": repeated,
            "calls that other faults cut off, in all jobs": cut_off,
            "slots that those faults hit": havoc.slots_hit,
            "billed": billed(requests),
            "recorded": Decimal(report["cost_usd"]),
            "a tight budget": tight_budget,
            "billed under it": billed(sent_by(tight)),
            "recorded under it": Decimal(service.job(tight)["cost_usd"]),
            "answers of the API that is killed": len(havoc.api.reports),
            "firings": _check_firings(service, len(faults)),
        }


def _wait_for(service, job_id):
    eventually(lambda: service.sql("SELECT finished_at FROM jobs WHERE id = %s", job_id)[0][0], 1200)


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _check_results(service, model, calm, stormy, trials):
    query = """
        SELECT case_id, index, status, category, (SELECT count(*) FROM grades WHERE trial_id = trials.id)
        FROM trials WHERE job_id = %s ORDER BY case_id, index
    """
    expected, found = service.sql(query, calm), service.sql(query, stormy)
    assert len(expected) == trials
    for case, index, status, _, grades in expected:
        assert (status, grades) == ("passed" if model.adds(case, index) == 1 else "failed", 1)
    causes = service.sql("SELECT cause FROM trials WHERE job_id = %s AND cause IS NOT NULL", stormy)
    assert found == expected, (set(found) - set(expected), Counter(causes))


def _check_progress(reports, trials):
    graded = [report["trials"]["passed"] + report["trials"]["failed"] for report in reports]
    assert graded == sorted(graded)
    assert graded[0] < graded[-1] == trials


def _check_money(service, job_id, requests, cap, budget):
    report = service.finish(job_id)
    spent = service.sql(
        """SELECT case_id, index, sum(cost_usd) FROM calls JOIN trials ON trials.id = trial_id
           WHERE job_id = %s GROUP BY case_id, index""",
        job_id,
    )
    by_trial = defaultdict(list)
    for seen in requests:
        by_trial[seen.case, seen.trial].append(seen)
    for case, index, usd in spent:
        assert billed(by_trial[case, index]) <= usd <= cap, (case, index)
    total = sum(usd for *_, usd in spent)
    assert 0 < billed(requests) <= Decimal(report["cost_usd"]) == total <= budget
    assert service.sql("SELECT spent_usd, reserved_usd FROM budgets WHERE job_id = %s", job_id) == [
        (total, 0)
    ]


def _check_limits_were_met(service, tight, capped):
    """Otherwise staying under them would prove nothing."""
    assert service.sql("SELECT status, stop_kind FROM jobs WHERE id = %s", tight) == [("stopped", "budget")]
    assert service.sql("SELECT 1 FROM trials WHERE job_id = %s AND status = 'skipped'", tight)
    endings = service.sql("SELECT DISTINCT category FROM trials WHERE job_id = %s", capped)
    assert set(endings) <= {("capped",), ("lost_calls",)}


def _check_repeats(service, job_id, requests, calls):
    """A call is answered once, and is sent again only in place of one that was refused or lost in flight."""
    query = (
        "SELECT state, count(*) FROM calls JOIN trials ON trials.id = trial_id WHERE job_id = %s GROUP BY 1"
    )
    states = Counter(dict(service.sql(query, job_id)))
    assert (states["answered"], states["open"]) == (calls, 0), states
    assert len(set(map(_call_of, requests))) == calls
    assert len(requests) - calls <= states["lost"] + states["rejected"], states
    return len(requests) - calls


def _check_repeats_were_in_flight(requests, model, havoc):
    """By what was done to the jobs, and not by what their journals say."""
    requests = [seen for seen in requests if id(seen) not in model.turned_away]
    sent = Counter(map(_call_of, requests))
    cut_off = (sent - Counter(set(sent)) - Counter(model.met)).total()
    assert cut_off <= havoc.slots_hit
    furthest, stale = Counter(), []
    for call in map(_call_of, requests):
        trial, turn = call[:-1], call[-1]
        if turn < furthest[trial]:
            stale.append(call)
        furthest[trial] = max(turn, furthest[trial])
    # Only a worker that thaws may send a call after its trial has gone on to the next.
    assert len(stale) <= havoc.slots_frozen, stale
    return cut_off


def _check_firings(service, most):
    nights = service.sql("SELECT due_at FROM nights")
    jobs = service.sql("SELECT count(*) FROM jobs WHERE created_by LIKE 'schedule%'")[0][0]
    assert 1 <= jobs == len(set(nights)) == len(nights) <= most
    return jobs
