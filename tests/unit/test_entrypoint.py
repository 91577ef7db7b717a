"""What an entrypoint may look like, and what is said of one that cannot be called."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import workers


def call(folder, source, path="agent.py"):
    (folder / path).parent.mkdir(exist_ok=True)
    (folder / path).write_text(source)
    (folder / "INPUT").write_text('"Hi"')
    (folder / "CONTEXT").write_text("{}")
    variables = {f"TRIALYARD_{name}": name for name in ("INPUT", "CONTEXT", "OUTPUT")}
    return subprocess.run(
        [sys.executable, "-c", "from workers.inside.entrypoint import main; main()", "agent:respond"],
        cwd=folder,
        env=os.environ | variables | {"PYTHONPATH": str(Path(workers.__file__).parents[1])},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ("def respond(text): yield from (text, '!')", "agent.py"),
        ("async def respond(text):\n yield text\n yield '!'", "agent.py"),
        ("def respond(text, mark='!'): return text + mark", "src/agent.py"),
    ],
)
def test_a_reply_may_come_in_pieces_and_a_module_from_src(tmp_path, source, path):
    assert call(tmp_path, source, path).returncode == 0
    assert json.loads((tmp_path / "OUTPUT").read_text()) == "Hi!"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("", "agent:respond was not found"),
        ("respond = {}", "agent:respond is of type dict"),
        ("def respond(text, user): pass", "'user' needs a default, or one of these names: history, input"),
        ("def respond(text): return {1}", "a value of type set, which is not JSON"),
        ("def respond(text): yield {}", "yielded a value of type dict"),
        ("import absent", "No module named 'absent'\nIt is in neither the pipeline's folder nor a package"),
        ("def respond(text): return {}[text]", 'agent.py", line 1, in respond'),
    ],
)
def test_a_mistake_is_told_without_our_own_frames(tmp_path, source, said):
    ended = call(tmp_path, source)
    assert ended.returncode == 1
    assert said in ended.stderr
    assert "entrypoint.py" not in ended.stderr
    assert "importlib" not in ended.stderr
