"""τ-bench's recorded airline conversations, as a test set and as a model server's handler."""

import json
import subprocess
import sys
from pathlib import Path

from tests.model_server import Say

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "tau-bench-airline"


def recorded_runs(clone):
    runs = json.loads((clone / "historical_trajectories" / "gpt-4o-airline.json").read_text())
    return {(str(run["task_id"]), run["trial"]): run for run in runs}


def prepare(clone, out):
    """The files of the test set, made the way that a user makes them."""
    subprocess.run([sys.executable, EXAMPLE / "prepare.py", clone, out], check=True, capture_output=True)
    folder = out / "test-set"
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def playing(runs):
    """Answers the agent and the customer with what each said at that point of the recorded run."""

    def handler(seen):
        role = "user" if seen.step == "customer" else "assistant"
        said = [message for message in runs[seen.case, seen.trial]["traj"] if message["role"] == role]
        message = said[sum(sent["role"] == "assistant" for sent in seen.messages)]
        calls = [
            (call["function"]["name"], call["function"]["arguments"], call["id"])
            for call in message.get("tool_calls") or ()
        ]
        return Say(message["content"] or "", calls)

    return handler
