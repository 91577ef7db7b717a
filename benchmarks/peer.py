"""Run the same workloads on Trialyard and on Inspect AI, against the same loopback model.

Each side first fills its slots once, which is not timed. Trialyard is then timed from submission to report,
with its sandbox, journal and grading; Inspect for its `eval` call, with a sandbox only for Docker.
That workload needs root.

Usage: python -m benchmarks.peer [WORKLOAD ...] [--alone]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.engine import compose, newer_engine
from benchmarks.measuring import Timing, timed
from benchmarks.stack import running
from tests.beds import images
from tests.beds.needs import making, run
from tests.model_server import ModelServer, Say, Seen

_INSPECT = "inspect-ai==0.3.298"


@dataclass(frozen=True)
class Workload:
    trials: int
    calls: int
    at_once: int
    seconds_per_call: float = 0
    in_docker: bool = False

    def __call__(self, seen: Seen) -> Say:
        """An agent that looks until its last tool call, which adds one."""
        time.sleep(self.seconds_per_call)
        left = self.calls - 1 - sum(message["role"] == "assistant" for message in seen.messages)
        return Say(tool_calls=[("add" if left == 1 else "look", {})]) if left else Say("yes")


WORKLOADS = {
    "one-call": Workload(trials=1000, calls=1, at_once=32),
    "agent": Workload(trials=200, calls=11, at_once=32),
    "slow-model": Workload(trials=600, calls=5, at_once=200, seconds_per_call=2),
    "docker": Workload(trials=60, calls=1, at_once=8, in_docker=True),
}


def _trialyard(work: Workload, workers: int) -> Timing:
    settings = f'[sandbox]\nbackend = "docker"\nimage = "{images.python()}"' if work.in_docker else ""
    with running(work, workers=workers, concurrency=work.at_once // workers, settings=settings) as service:
        push = service.counter if work.calls > 1 else service.questions
        service.run(push(work.at_once), budget_usd=1000)
        test_set = push(work.trials)
        with timed() as timing:
            report = service.run(test_set, budget_usd=1000)
        assert report["trials"]["passed"] == work.trials, report
        assert sum(step["calls"] for step in report["steps"].values()) == work.trials * work.calls
    return timing


def _inspect(work: Workload) -> Timing:
    sizes = (work.trials, work.calls, work.at_once, int(work.in_docker))
    command = [_inspects_python(), Path(__file__).with_name("inspect_side.py"), *map(str, sizes)]
    with ModelServer(work) as model, tempfile.TemporaryDirectory() as folder:
        if work.in_docker:
            box = {"image": images.python(), "x-local": True, "network_mode": "none", "init": True}
            box |= {"command": "tail -f /dev/null", "stop_grace_period": "1s"}
            Path(folder, "compose.yaml").write_text(json.dumps({"services": {"default": box}}))
            plugins = Path(folder, ".docker", "cli-plugins")
            plugins.mkdir(parents=True)
            (plugins / "docker-compose").symlink_to(compose())
        variables = os.environ | {
            "LOCAL_BASE_URL": f"{model.url}/v1",
            "LOCAL_API_KEY": "none",
            "HOME": folder,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=folder, env=variables, text=True, **pipes) as side:
            assert "ready\n" in side.stdout
            with timed() as timing:
                print(file=side.stdin, flush=True)
                passed = next(line for line in side.stdout if line.strip().isdigit())
            print(file=side.stdin, flush=True)
        assert (int(passed), len(model.requests)) == (work.trials, (work.trials + work.at_once) * work.calls)
    return timing


def _inspects_python() -> Path:
    with making(_INSPECT) as folder:
        if not (folder / "installed").exists():
            run(sys.executable, "-m", "venv", "--clear", folder)
            run(folder / "bin/pip", "install", "--quiet", _INSPECT, "openai")
            (folder / "installed").touch()
    return folder / "bin/python"


def _show(side: str, work: Workload, timing: Timing) -> None:
    rate = work.trials / timing.seconds
    print(
        f"  {side}: {timing.seconds:.1f} s, {timing.cpu_seconds:.1f} s of CPU; "
        f"{rate:.1f} trials/s, {rate * work.calls:.1f} calls/s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--alone", action="store_true", help="leave Inspect out")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    for name in options.workloads or WORKLOADS:
        work = WORKLOADS[name]
        print(f"{name}: {work}")
        with newer_engine(images.python()) if work.in_docker else nullcontext():
            ours = _trialyard(work, options.workers)
            _show("Trialyard", work, ours)
            if not options.alone:
                theirs = _inspect(work)
                _show("Inspect", work, theirs)
                print(f"  {theirs.seconds / ours.seconds:.2f} times Inspect's rate")


if __name__ == "__main__":
    main()
