"""Make a test set, a recording and a job file from a clone of τ-bench. Needs only the standard library."""

import argparse
import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HERE = Path(__file__).parent
RUNS = Path("historical_trajectories/gpt-4o-airline.json")
AIRLINE = Path("tau_bench/envs/airline")
TABLES = ("flights", "reservations", "users")
NOTE = "The conversations of gpt-4o that Sierra published with τ-bench. No model was called for this job."


def prepare(clone: Path, out: Path) -> None:
    runs = json.loads((clone / RUNS).read_bytes())
    policy = (clone / AIRLINE / "wiki.md").read_bytes()
    state = {table: json.loads((clone / AIRLINE / "data" / f"{table}.json").read_bytes()) for table in TABLES}
    state["airports"] = _airports(runs)
    tasks = {run["task_id"]: run["info"]["task"] for run in runs}
    cases = [_case(task_id, task) for task_id, task in sorted(tasks.items())]
    trials = [
        {"case": str(run["task_id"]), "trial": run["trial"], "calls": list(_calls(run))} for run in runs
    ]

    environment = out / "test-set" / "environment"
    environment.mkdir(parents=True, exist_ok=True)
    for module in (HERE / "environment").glob("*.py"):
        shutil.copyfile(module, environment / module.name)
    (environment / "policy.md").write_bytes(policy)
    _write_lines(environment / "state.json", [state])
    shutil.copyfile(HERE / "test-set.yaml", out / "test-set" / "test-set.yaml")
    _write_lines(out / "test-set" / "cases.jsonl", cases)
    _write_lines(out / "recording.jsonl", [{"recording": 1, "note": NOTE}, *trials])
    shutil.copyfile(HERE / "job.yaml", out / "job.yaml")


def _airports(runs: list[Json]) -> Json:
    """The benchmark keeps this table in its code, so it is taken from a recorded result."""
    for run in runs:
        for message in run["traj"]:
            if message["role"] == "tool" and message["name"] == "list_all_airports":
                return dict(json.loads(message["content"]))
    raise ValueError("no run calls list_all_airports")


def _case(task_id: int, task: Json) -> Json:
    expected = {"actions": [{"name": one["name"], "arguments": one["kwargs"]} for one in task["actions"]]}
    if task["outputs"]:
        expected["reply_contains"] = task["outputs"]
    # The benchmark ends a conversation at the stop mark, whatever the customer says with it.
    return {"id": str(task_id), "customer": task["instruction"], "last_turn": False, "expected": expected}


def _calls(run: Json) -> Iterator[Json]:
    """What the two models wrote. Tool results are left out: the tools give them again."""
    for message in run["traj"]:
        if message["role"] == "user":
            yield {"step": "customer", "content": message["content"]}
        elif message["role"] == "assistant":
            tool_calls = [
                {
                    "id": call["id"],
                    "name": call["function"]["name"],
                    "arguments": call["function"]["arguments"],
                }
                for call in message.get("tool_calls") or ()
            ]
            yield {"step": "agent", "content": message["content"] or "", "tool_calls": tool_calls}


def _write_lines(path: Path, values: Iterable[Json]) -> None:
    path.write_bytes("".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="a clone of sierra-research/tau-bench")
    parser.add_argument("out", type=Path, help="the folder to write to")
    arguments = parser.parse_args()
    if not (arguments.clone / RUNS).is_file():
        parser.error(f"{arguments.clone} is not a clone of tau-bench: it has no {RUNS}")
    try:
        prepare(arguments.clone, arguments.out)
    except OSError as error:
        parser.error(str(error))
    except (ValueError, KeyError, TypeError) as error:
        parser.error(f"the files in {arguments.clone} are not as at commit 59a200c: {error!r}")
    print(f"Ready. Next: trialyard run {arguments.out / 'job.yaml'}")


if __name__ == "__main__":
    main()
