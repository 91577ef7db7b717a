"""The examples that are built from a policy: their READMEs' commands, and players for their scenarios."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.model_server import Say

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
STOP = "###STOP###"


def build_by_readme(example, folder):
    """Runs the README's block that builds, in `folder`, on an embedded stack. Gives the files of `--out`."""
    blocks = re.findall(r"```sh\n(.*?)```", (EXAMPLES / example / "README.md").read_text(), re.DOTALL)
    (commands,) = [block for block in blocks if "trialyard build" in block]
    (folder / "examples").symlink_to(EXAMPLES)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", commands],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    out = folder / re.search(r"--out (\S+)", commands)[1]
    return {str(file.relative_to(out)): file.read_text() for file in out.rglob("*") if file.is_file()}


def cases_of(files):
    return {case["id"]: case for case in map(json.loads, files["cases.jsonl"].splitlines())}


def taking(actions, seen, closing="That is all."):
    """The next reply of the agent or the customer, who between them take these actions in order."""
    scripts, acting = {"agent": [], "customer": ["I need help."]}, "agent"
    for action in actions:
        if action.get("by", "agent") != acting:
            scripts[acting].append("Over to you.")
            acting = action.get("by", "agent")
        scripts[acting].append(Say(tool_calls=[(action["name"], action.get("arguments", {}))]))
    scripts["agent"].append(closing)
    scripts["customer"].append(STOP)
    return scripts[seen.step][sum(message["role"] == "assistant" for message in seen.messages)]
