"""The whole service as separate processes, on a database and a Redis that the caller provides."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from decimal import Decimal

import httpx2
import psutil
import psycopg

from orchestrator.access import tokens
from orchestrator.database import migrate
from orchestrator.database.engine import connect
from orchestrator.metrics import totals
from tests.model_server import Say

TOKEN = "test-admin-token"
KEY = "sk-test-4f1c9a7e2b6d8035"
INPUT_PRICE, OUTPUT_PRICE = Decimal(2), Decimal(10)
COUNTER_TOOLS = """
def add(state):
    state["count"] += 1
    return "added"

def look(state):
    return state
"""


def settings_for(model_url, extra=""):
    """Providers `local` (Chat Completions) and `claude` (Messages), each with a priced model `m`."""
    return (
        "".join(
            f"""
            [providers.{name}]
            kind = "{kind}"
            base_url = "{model_url}{path}"
            api_key_env = "TEST_MODEL_KEY"
            retry_seconds = 0.01
            max_retries = 2
            {more}
            prices.m = {{input = {INPUT_PRICE}, output = {OUTPUT_PRICE}, cache_write = {INPUT_PRICE}}}
            """
            for name, kind, path, more in [
                ("local", "openai", "/v1", ""),
                ("claude", "anthropic", "", ""),
                ("narrow", "openai", "/v1", "max_concurrency = 2"),
                ("hasty", "openai", "/v1", "timeout_seconds = 0.5"),
                ("impatient", "openai", "/v1", "max_outage_seconds = 1\nmax_concurrency = 32"),
            ]
        )
        + extra
    )


def adding(seen, looks=0, **reply):
    """An agent that passes a case of `Service.counter`, after so many calls that change nothing."""
    turn = sum(message["role"] == "assistant" for message in seen.messages)
    if turn > looks:
        return Say("Done.", **reply)
    return Say(tool_calls=[("add" if turn == looks else "look", {})], **reply)


def billed(requests):
    """What the model server counted, in dollars."""
    return (
        sum((r.input_tokens * INPUT_PRICE + r.output_tokens * OUTPUT_PRICE for r in requests), Decimal(0))
        / 10**6
    )


def eventually(condition, seconds=90):
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "the condition never came true"
        time.sleep(min(0.03 + waited / 20, 0.3))
    return value


def freeze(process):
    """Returns once every thread has stopped. On a busy host they run on for a while after the signal."""
    process.send_signal(signal.SIGSTOP)
    assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


class Service:
    def __init__(
        self, database_url, redis_url, folder, settings, *, workers=1, concurrency=16, lease_seconds=15
    ):
        self.database_url = database_url
        self.redis_url = redis_url
        self.folder = folder
        self.workers = []
        self._sizes = (workers, concurrency)
        self._processes = []
        (folder / "trialyard.toml").write_text(settings)
        self._environment = os.environ | {
            "TRIALYARD_DATABASE_URL": database_url,
            "TRIALYARD_REDIS_URL": redis_url,
            "TRIALYARD_TOKEN": TOKEN,
            "TRIALYARD_LEASE_SECONDS": str(lease_seconds),
            "TEST_MODEL_KEY": KEY,
        }
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self.http = self.client(TOKEN)

    def __enter__(self):
        migrate.upgrade(self.database_url)
        try:
            self.start("api", "--port", str(self._port))
            self.scheduler = self.start("scheduler")
            for _ in range(self._sizes[0]):
                self.start_worker()
            self.wait_for_workers(self._sizes[0])
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        for process in self._processes:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        for process in self._processes:
            try:
                process.wait(30)
            finally:
                process.kill()

    def start(self, *arguments):
        with (self.folder / f"{arguments[0]}-{len(self._processes)}.log").open("w") as log:
            command = [sys.executable, "-m", "trialyard", *arguments]
            process = subprocess.Popen(
                command, env=self._environment, cwd=self.folder, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process

    def start_worker(self):
        self.workers.append(self.start("worker", "--concurrency", str(self._sizes[1])))
        return self.workers[-1]

    def wait_for_workers(self, count):
        def ready():
            assert all(process.poll() in (None, 0, -9) for process in self._processes), self.logs()
            try:
                alive = self.http.get("/readyz").json()
            except httpx2.TransportError:
                return False
            return alive.get("workers") == count and alive["schedulers"]

        eventually(ready)

    def worker_named(self, worker_id):
        (log,) = (path for path in self.folder.glob("worker-*.log") if worker_id in path.read_text())
        return self._processes[int(log.stem.removeprefix("worker-"))]

    def sandboxes(self):
        """Every process that the workers have started."""
        alive = [psutil.Process(worker.pid) for worker in self.workers if worker.poll() is None]
        return [child for worker in alive for child in worker.children(recursive=True)]

    def logs(self):
        return "\n".join(f"--- {path.name}\n{path.read_text()}" for path in sorted(self.folder.glob("*.log")))

    def client(self, token):
        return httpx2.Client(base_url=self.url, headers={"Authorization": f"Bearer {token}"}, timeout=120)

    def client_with(self, role, project="default"):
        secret, engine = tokens.new_secret(), connect(self.database_url)
        tokens.install(engine, secret[-8:], secret, project=project, role=role)
        engine.dispose()
        return self.client(secret)

    def sql(self, query, *values):
        with psycopg.connect(self.database_url) as db:
            cursor = db.execute(query, values or None)
            return cursor.fetchall() if cursor.description is not None else None

    def upload(self, name, files, kind="test-sets"):
        parts = [
            ("files", (path, raw if isinstance(raw, bytes) else raw.encode())) for path, raw in files.items()
        ]
        return self.http.post(f"/v1/{kind}/{name}/versions", files=parts)

    def push(self, name, files, kind="test-sets"):
        """The reference of the version."""
        return f"{name}@{ok(self.upload(name, files, kind))['version']}"

    def questions(self, count, name="questions"):
        """A test set in which the answer to everything is "yes"."""
        cases = [
            {"id": f"q{n}", "input": f"Is {n} a number?", "expected": {"answer": "yes"}} for n in range(count)
        ]
        return self.push(name, {"cases.jsonl": jsonl(cases)})

    def counter(self, count=1, name="counter", tools=COUNTER_TOOLS, **more):
        """An agent's test set, in which each case passes by calling `add` once."""
        expected = {"changes": {"/count": 1}}
        cases = [{"id": f"c{n}", "input": "Add one.", "expected": expected} | more for n in range(count)]
        environment = {"environment/tools.py": tools, "environment/state.json": '{"count": 0}'}
        return self.push(name, {"cases.jsonl": jsonl(cases)} | environment)

    def submit(self, test_set, model="local/m", **fields):
        return ok(
            self.http.post("/v1/jobs", json={"test_set": test_set, "models": {"default": model}} | fields)
        )["id"]

    def job(self, job_id):
        return ok(self.http.get(f"/v1/jobs/{job_id}"))

    def act(self, job_id, action, **fields):
        return ok(self.http.post(f"/v1/jobs/{job_id}/{action}", json=fields or None))

    def cancel_all(self):
        running = "SELECT id, test_set_id FROM jobs WHERE finished_at IS NULL AND project = 'default'"
        for job_id, test_set_id in self.sql(running):
            ok(self.http.post(f"/v1/{'jobs' if test_set_id else 'builds'}/{job_id}/cancel"))

    def age_totals(self):
        """A project shows few counters, so this lets those of earlier tests give up their places."""
        with psycopg.connect(self.database_url) as db:
            db.execute("SELECT FROM call_cursor FOR UPDATE")
            db.execute("UPDATE totals SET grown_at = now() - %s", [totals.IDLE])

    def everything_kept(self):
        """Every row of every table, and every log, as text."""
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return str([self.sql(f"SELECT t::text FROM {table} t") for (table,) in tables]) + self.logs()

    def finish(self, job_id):
        """The job's report, once it has ended."""
        eventually(lambda: self.job(job_id)["status"] not in ("queued", "running"), 180)
        return ok(self.http.get(f"/v1/jobs/{job_id}/report"))

    def run(self, test_set, model="local/m", **fields):
        return self.finish(self.submit(test_set, model, **fields))

    def trials(self, job_id):
        return ok(self.http.get(f"/v1/jobs/{job_id}/trials", params={"limit": 1000}))["items"]

    def details(self, job_id):
        return [ok(self.http.get(f"/v1/trials/{trial['id']}")) for trial in self.trials(job_id)]


def ok(response):
    assert response.is_success, response.text
    return response.json()
