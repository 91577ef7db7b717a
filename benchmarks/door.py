"""Time what the door adds to a program's model call, and what the gateway adds to that.

The door is the loopback port, the frames and the translation, in a real sandbox, with a gateway that answers
at once. The gateway's figure is the whole stack's, less the time that the provider took.

Usage: python -m benchmarks.door [--calls 500] [--door-only]
"""

import argparse
import json
import statistics
from collections.abc import Sequence
from contextlib import closing
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

from benchmarks.stack import running
from orchestrator.calls.journal import Answer
from orchestrator.calls.messages import Message, Reply, Usage
from orchestrator.jobs.views import TrialCaps
from orchestrator.pipelines.reading import read_pipeline
from trialyard.embedded import programs
from workers.gateway.gateway import Timed
from workers.sandbox.backend import Limits
from workers.sandbox.bubblewrap import Bubblewrap
from workers.sandbox.door import Door
from workers.sandbox.frames import RunPipeline
from workers.trials.bundling import pipeline_bundle
from workers.trials.conduct import FRAMES, Conductor, Doors, Task
from workers.trials.meter import Meter

_PROGRAM = """
import http.client, json, os, time

connection = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "word " * 100}] * 10}).encode()
times = []
for _ in range(CALLS):
    started = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body)
    assert "choices" in json.load(connection.getresponse())
    times.append(1000 * (time.perf_counter() - started))
with open(os.environ["TRIALYARD_OUTPUT"], "w") as file:
    json.dump(times, file)
"""


def _door(files: dict[str, bytes], calls: int) -> Any:
    reply = Reply(message=Message(role="assistant", content="yes"), usage=Usage(input=1000, output=1))
    gateway: Any = SimpleNamespace(
        model_for=lambda *_: None,
        enter=lambda *_: None,
        answer=lambda *_: Timed(Answer(1, reply, 100, 0, Decimal(0)), None),
    )
    pipeline = read_pipeline(files).pipeline
    meter = Meter(gateway, TrialCaps(steps=calls, seconds=600, usd=Decimal(1)))
    with (
        closing(Bubblewrap(programs.bwrap(), Limits())) as backend,
        backend.open(pipeline_bundle(pipeline, files)) as sandbox,
    ):
        door = Door(sandbox)
        door.send(RunPipeline(program=True))
        door.receive(FRAMES, 60)
        record = Conductor(Doors(door, door, own_code=True), meter, None, Task(pipeline, "")).run()
    assert record.failure is None, record.failure
    return record.output


def _whole_stack(files: dict[str, bytes], calls: int) -> list[float]:
    with running(lambda seen: "yes") as service:
        pipeline = service.push("door", files, "pipelines")
        report = service.run(service.questions(1), pipeline=pipeline, caps={"steps": calls, "usd": 50})
        [trial] = service.details(report["job_id"])
    pairs = zip(trial["record"]["output"], trial["calls"], strict=True)
    return [total - call["latency_ms"] for total, call in pairs]


def _show(title: str, times: Sequence[float]) -> None:
    p95 = statistics.quantiles(times, n=20)[-1]
    print(f"{title}: median {statistics.median(times):.2f} ms, p95 {p95:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500)
    parser.add_argument("--door-only", action="store_true")
    options = parser.parse_args()
    files = {
        "pipeline.yaml": json.dumps(
            {"steps": [{"name": "loop", "command": ["python3", "loop.py"]}]}
        ).encode(),
        "loop.py": _PROGRAM.replace("CALLS", str(options.calls)).encode(),
    }
    _show("the door, for a call of 5 kB", _door(files, options.calls))
    if not options.door_only:
        _show("the door, the caps and the journal", _whole_stack(files, options.calls))


if __name__ == "__main__":
    main()
