"""Inspect AI's side of peer.py, which runs this in Inspect's own environment.

It warms up on a sample for each slot, prints a line, waits for one, runs, and prints how many passed.
"""

import sys
from pathlib import Path

from inspect_ai import Task, eval  # noqa: A004
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool
from inspect_ai.util import store


@tool
def look():
    async def execute() -> str:
        """Show the state."""
        return str({"count": store().get("count", 0)})

    return execute


@tool
def add():
    async def execute() -> str:
        """Add one."""
        store().set("count", store().get("count", 0) + 1)
        return "added"

    return execute


def run(trials: int, calls: int, at_once: int, in_docker: bool) -> int:
    task = Task(
        dataset=[Sample(input=f"Is {n} a number?", target="yes") for n in range(trials)],
        solver=[use_tools(look(), add()), generate()] if calls > 1 else generate(),
        scorer=includes(),
        sandbox=("docker", str(Path("compose.yaml").resolve())) if in_docker else None,
    )
    [log] = eval(
        task,
        model="openai-api/local/m",
        display="none",
        max_connections=at_once,
        max_samples=at_once,
        max_sandboxes=at_once,
    )
    assert log.status == "success", log.error.message
    return round(log.results.scores[0].metrics["accuracy"].value * trials)


if __name__ == "__main__":
    trials, *rest = map(int, sys.argv[1:])
    run(rest[1], *rest)
    print("ready", flush=True)
    input()
    print(run(trials, *rest), flush=True)
    input()
