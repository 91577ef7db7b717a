"""The examples' stand-in for a build's model, and the script that fetches telecom's documents."""

import json
import re
import shutil
import subprocess
import sys
import tomllib

import httpx2
import pytest

from examples.written_replies import Replies, RepliesError
from tests.domains import EXAMPLES

TELECOM, IT_ACCESS = EXAMPLES / "tau2-telecom", EXAMPLES / "it-access"
SERVE = [sys.executable, EXAMPLES / "serve_replies.py", IT_ACCESS / "replies"]
TOOLKIT = '''
class Tools:
    @is_tool(ToolType.WRITE)
    def top_up(self, line: str, gb: float, days: int = 30):
        """Add data.

        At once.
        """

    def not_a_tool(self): ...
'''


@pytest.fixture
def documents(reference_data, tmp_path):
    for file in (reference_data / "tau2-telecom").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    return tmp_path


def asking(subject):
    return [{"role": "user", "content": f"Subject: {subject}, round 0\nThe rest."}]


def test_quotes_come_from_the_users_copy_however_its_lines_end(documents):
    policy = documents / "main_policy.md"
    lines = policy.read_text().split("\n")
    policy.write_bytes("\r\n".join(lines).encode("utf-8-sig"))

    reply = json.loads(Replies(TELECOM / "replies", documents).answer(asking("tool resume_line")))

    assert [one["quote"] for one in reply["grounds"][1:]] == [lines[124], lines[125], lines[127]]


def test_a_document_whose_lines_have_moved_is_refused(documents):
    policy = documents / "main_policy.md"
    policy.write_text("\n" + policy.read_text())

    with pytest.raises(RepliesError, match=r"main_policy\.md is not the version"):
        Replies(TELECOM / "replies", documents)


def test_the_example_holds_no_passage_of_the_documents(documents):
    def passages(texts):
        words = re.findall(r"\w+", " ".join(texts).lower())
        return {" ".join(words[at : at + 8]) for at in range(len(words) - 7)}

    theirs = [tool["description"] for tool in json.loads((documents / "tools.json").read_text())]
    theirs += [file.read_text() for file in documents.glob("*.md")]
    ours = [file.read_text() for file in TELECOM.rglob("*") if file.suffix in (".py", ".yaml", ".md")]

    assert passages(theirs) & passages(ours) == set()


def test_alone_the_server_prints_its_settings_and_says_what_it_cannot_answer():
    with subprocess.Popen([*SERVE, IT_ACCESS], stdout=subprocess.PIPE, text=True) as server:
        try:
            settings = tomllib.loads("".join(iter(server.stdout.readline, "\n")))
            url = settings["providers"]["written"]["base_url"] + "/chat/completions"
            known, unknown = (
                httpx2.post(url, json={"messages": asking(subject)}, timeout=60, trust_env=False)
                for subject in ("story vpn_off+locked_out", "tool fly")
            )
        finally:
            server.terminate()

    assert "You cannot get into your account" in known.json()["choices"][0]["message"]["content"]
    assert unknown.status_code == 400
    assert unknown.json()["error"]["message"].endswith("has no reply for the tool fly")


def test_the_server_passes_on_its_commands_exit_code_and_names_a_bad_file(tmp_path):
    (tmp_path / "tools.json").write_text("[{},]")

    assert subprocess.run([*SERVE, IT_ACCESS, "--", "sh", "-c", "exit 3"]).returncode == 3
    refused = subprocess.run([*SERVE, tmp_path], capture_output=True, text=True)
    assert refused.returncode == 2
    assert f"{tmp_path / 'tools.json'} is not JSON" in refused.stderr


def test_prepare_lists_a_clones_tools_by_party(tmp_path):
    for path, text in {
        "data/tau2/domains/telecom/main_policy.md": "A policy.",
        "data/tau2/domains/telecom/tech_support_manual.md": "A manual.",
        "src/tau2/domains/telecom/tools.py": TOOLKIT,
        "src/tau2/domains/telecom/user_tools.py": TOOLKIT.replace("top_up", "buy"),
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)

    subprocess.run([sys.executable, TELECOM / "prepare.py", tmp_path, tmp_path / "out"], check=True)

    inputs = {"line": {"type": "string"}, "gb": {"type": "number"}, "days": {"type": "integer"}}
    tool = {
        "description": "Add data.\n\nAt once.",
        "parameters": {"type": "object", "properties": inputs, "required": ["line", "gb"]},
    }
    assert json.loads((tmp_path / "out" / "tools.json").read_text()) == [
        tool | {"name": "top_up", "used_by": "agent"},
        tool | {"name": "buy", "used_by": "customer"},
    ]
    assert (tmp_path / "out" / "main_policy.md").read_text() == "A policy."
