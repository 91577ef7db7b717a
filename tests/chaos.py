"""One job run twice: calmly, and while its processes, servers, sandboxes and provider fail around it.

The seed fixes what the model answers, which calls meet a fault, and the order of the other faults. Where
those land depends on timing.
"""

import random
import signal
import socket
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import httpx2
import psutil
from redis import Redis

from tests.model_server import Drop, ModelServer, Raw, Say
from tests.service import Service, billed, eventually, ok, settings_for

TRIALS_PER_CASE = 4
CAP_USD = Decimal("0.05")
_LEASE_SECONDS = 4
_FAULTY_SHARE = 0.15
_YEAR_2000 = datetime(2000, 1, 1, tzinfo=UTC)
_ENDED = "SELECT count(*) FROM trials WHERE job_id = %s AND status NOT IN ('queued', 'running')"
_PROVIDER = """
[providers.stormy]
kind = "{kind}"
base_url = "{url}"
retry_seconds = 0.05
timeout_seconds = 5
prices.m = {{input = 2, output = 10, cache_write = 2}}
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


class Model:
    """An agent that looks, adds as often as the seed says for its trial, and stops."""

    def __init__(self, seed, seconds_per_call):
        self.seed = seed
        self.seconds_per_call = seconds_per_call
        self.stormy = False
        self.faults = Counter()
        self._met = set()
        self._lock = threading.Lock()

    def __call__(self, seen):
        call = _call_of(seen)
        if fault := self._fault_for(call):
            time.sleep(6 if fault == "silence" else 0)
            return _PROVIDER_FAULTS[fault]
        # So that calls are in flight when a fault lands, and the job outlasts the faults on a quick machine.
        time.sleep(self.seconds_per_call * self.stormy)
        plan = ["look"] + ["add"] * self.adds(seen.case, seen.trial)
        return Say(tool_calls=[(plan[call[-1]], {})]) if call[-1] < len(plan) else "Done."

    def adds(self, case, trial):
        return random.Random(f"{self.seed} {case} {trial}").choice([0, 1, 1, 1, 2])

    def _fault_for(self, call):
        """A call meets one at most, so that it stays within its retries."""
        if not self.stormy or random.Random(f"{self.seed} {call[1:]}").random() >= _FAULTY_SHARE:
            return None
        with self._lock:
            if call in self._met:
                return None
            self._met.add(call)
            fault = list(_PROVIDER_FAULTS)[self.faults.total() % len(_PROVIDER_FAULTS)]
            self.faults[fault] += 1
        return fault


def _call_of(seen):
    return seen.job, seen.case, seen.trial, sum(message["role"] == "assistant" for message in seen.messages)


class Havoc:
    """Three workers, two APIs and two schedulers, and what can be done to them."""

    def __init__(self, service, postgres, redis, seed):
        self._service, self._postgres, self._redis = service, postgres, redis
        self._dice = random.Random(seed)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = str(probe.getsockname()[1])
        self._api = service.start("api", "--port", self._port)
        self._schedulers = [service.scheduler, service.start("scheduler")]
        self.sandboxes = set()

    def faults(self):
        every = [
            *(self.kill_a_worker, self.kill_a_scheduler, self.kill_an_api, self.freeze_a_worker),
            *(self.restart_postgres, self.restart_redis, self.wipe_redis, self.kill_sandboxes),
        ]
        return self._dice.sample(every, len(every))

    def kill_a_worker(self):
        worker = self._busy_worker()
        worker.kill()
        worker.wait()
        self._service.start_worker()

    def kill_a_scheduler(self):
        self._schedulers.pop(self._dice.randrange(2)).kill()
        self._schedulers.append(self._service.start("scheduler"))

    def kill_an_api(self):
        self._api.kill()
        self._api.wait()
        self._api = self._service.start("api", "--port", self._port)

    def freeze_a_worker(self):
        worker = self._busy_worker()
        worker.send_signal(signal.SIGSTOP)
        time.sleep(_LEASE_SECONDS + 2)
        worker.send_signal(signal.SIGCONT)

    def restart_postgres(self):
        self._postgres.stop()
        self._postgres.start()

    def restart_redis(self):
        self._redis.stop()
        self._redis.start()

    def wipe_redis(self):
        with Redis.from_url(self._redis.url) as client:
            client.flushall()

    def kill_sandboxes(self):
        for sandbox in _children(self._busy_worker()):
            with suppress(psutil.NoSuchProcess):
                sandbox.kill()

    def report_from_the_second_api(self, job_id):
        with suppress(httpx2.TransportError):
            return ok(self._service.http.get(f"http://127.0.0.1:{self._port}/v1/jobs/{job_id}/report"))

    def _busy_worker(self):
        def busy():
            return [worker for worker in self._service.workers if worker.poll() is None and _children(worker)]

        worker = self._dice.choice(eventually(busy))
        self.sandboxes.update(_children(worker))
        return worker


def _children(worker):
    return psutil.Process(worker.pid).children(recursive=True)


@contextmanager
def _running(database_url, redis, folder, model, kind, concurrency):
    with ModelServer(model) as server:
        provider = _PROVIDER.format(kind=kind, url=server.url + "/v1" * (kind == "openai"))
        options = {"workers": 3, "concurrency": concurrency, "lease_seconds": _LEASE_SECONDS}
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
    model = Model(seed, seconds_per_call=rounds * 20 * 3 * concurrency / (3 * trials))
    with _running(database_url, redis, folder, model, kind, concurrency) as (server, service):
        havoc = Havoc(service, postgres, redis, seed)
        test_set = service.counter(trials // TRIALS_PER_CASE)
        settings = {"model": "stormy/m", "max_tokens": 200}
        job = {"trials": TRIALS_PER_CASE, "caps": {"usd": str(CAP_USD)}, "budget_usd": str(trials * CAP_USD)}
        calm = service.submit(test_set, settings, **job)
        _wait_for(service, calm)
        calls = len(server.requests)
        nightly = {"test_set": service.counter(name="nightly"), "models": {"default": settings}}
        ok(service.http.post("/v1/schedules", json={"name": "nightly", "cron": "0 3 1 1 *", "job": nightly}))

        model.stormy = True
        stormy = service.submit(test_set, settings, **job)
        faults = [fault for _ in range(rounds) for fault in havoc.faults()]
        for done, fault in enumerate(faults, 1):
            due = trials * done // (len(faults) + 2)
            eventually(lambda due=due: service.sql(_ENDED, stormy)[0][0] >= due, 600)
            service.sql("UPDATE schedules SET next_due_at = %s", _YEAR_2000 + timedelta(days=done))
            fault()
        _wait_for(service, stormy)
        eventually(lambda: not service.sql("SELECT 1 FROM jobs WHERE finished_at IS NULL"))
        eventually(lambda: not service.sandboxes() and not any(map(_is_alive, havoc.sandboxes)))
        report = eventually(lambda: havoc.report_from_the_second_api(stormy))

        assert set(model.faults) == set(_PROVIDER_FAULTS)
        _check_results(service, model, calm, stormy, trials)
        requests = [seen for seen in server.requests if seen.job == stormy]
        _check_money(service, report, requests, trials)
        repeated = _check_repeats(service, stormy, requests, calls)
        return {
            "trials": report["trials"],
            "faults of processes and servers": len(faults),
            "faults of the provider": model.faults.total(),
            "calls": calls,
            "calls sent again": repeated,
            "billed": billed(requests),
            "recorded": Decimal(report["cost_usd"]),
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


def _check_money(service, report, requests, trials):
    job_id = report["job_id"]
    spent = service.sql(
        """SELECT case_id, index, sum(cost_usd) FROM calls JOIN trials ON trials.id = trial_id
           WHERE job_id = %s GROUP BY case_id, index""",
        job_id,
    )
    by_trial = defaultdict(list)
    for seen in requests:
        by_trial[seen.case, seen.trial].append(seen)
    for case, index, usd in spent:
        assert billed(by_trial[case, index]) <= usd <= CAP_USD, (case, index)
    total = sum(usd for *_, usd in spent)
    assert billed(requests) <= Decimal(report["cost_usd"]) == total <= trials * CAP_USD
    assert service.sql("SELECT spent_usd, reserved_usd FROM budgets WHERE job_id = %s", job_id) == [
        (total, 0)
    ]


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


def _check_firings(service, most):
    nights = service.sql("SELECT due_at FROM nights")
    jobs = service.sql("SELECT count(*) FROM jobs WHERE created_by LIKE 'schedule%'")[0][0]
    assert 1 <= jobs == len(set(nights)) == len(nights) <= most
    return jobs
