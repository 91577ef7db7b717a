"""Turn a folder of readable files into the replies that `trialyard build` asks a model for.

world.yaml, schema.yaml, state.yaml, shared.py, health.py    the world
agent_tools.py, customer_tools.py, allowed.py, tools.yaml    each tool, by its name
faults.yaml, stories.yaml                                    the faults, and the parts of a story
mistakes.yaml                                                bad first replies; optional
documents.yaml                                               the hash of each document cited by line

A quote is text, or a reference that is expanded from the user's own documents: `policy.md:12` for a line of
a file, and `description:2` for a line of the tool's description.
"""

import ast
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

Json = dict[str, Any]

SUBJECT = re.compile(r"Subject: (.+), round (\d+)")
REFERENCE = re.compile(r"(description|\S+\.md):(\d+)")


class RepliesError(Exception):
    pass


class Replies:
    def __init__(self, folder: Path, documents: Path) -> None:
        self._folder = folder
        try:
            hashes = self._yaml("documents", optional=True)
            self._documents = {name: _document(documents / name, digest) for name, digest in hashes.items()}
            tools = json.loads((documents / "tools.json").read_bytes())
            self._descriptions = {tool["name"]: tool["description"] for tool in tools}
            self._good = {"world": self._world(), **self._tools()}
            self._faults = {fault["id"]: self._fault(fault) for fault in self._yaml("faults")}
            self._stories = self._yaml("stories")
            self._mistakes = self._yaml("mistakes", optional=True)
        except json.JSONDecodeError as error:
            raise RepliesError(f"{documents / 'tools.json'} is not JSON: {error}") from error
        except (OSError, SyntaxError, ValueError, YAMLError) as error:
            raise RepliesError(str(error)) from error
        except (LookupError, TypeError, AttributeError) as error:
            raise RepliesError(f"the replies in {folder} do not fit {documents}: {error!r}") from error

    def answer(self, messages: list[Json]) -> str:
        asked = SUBJECT.match(messages[-1]["content"])
        if not asked:
            raise RepliesError("these replies answer only the requests of `trialyard build`")
        subject, is_first = asked[1], asked[2] == "0"
        if subject == "faults":
            return json.dumps({"faults": self._first_faults() if is_first else self._mended_faults()})
        kind, _, name = subject.partition(" ")
        reply = self._story(name.split("+")) if kind == "story" else self._good.get(subject)
        if reply is None:
            raise RepliesError(f"{self._folder} has no reply for the {subject}")
        return json.dumps(reply | self._mistakes.get(subject, {}) if is_first else reply)

    def _world(self) -> Json:
        world = self._grounded(self._yaml("world"))
        world |= {name: self._yaml(name) for name in ("schema", "state")}
        return world | {name: self._text(f"{name}.py") for name in ("shared", "health")}

    def _tools(self) -> dict[str, Json]:
        code = self._functions("agent_tools.py") | self._functions("customer_tools.py")
        allowed = {
            name: source.replace(f"def {name}(", "def allowed(", 1)
            for name, source in self._functions("allowed.py").items()
        }
        return {
            f"tool {name}": {"code": code[name], "allowed": allowed.get(name), "examples": [{}]}
            | self._grounded(notes, name)
            for name, notes in self._yaml("tools").items()
        }

    def _fault(self, fault: Json) -> Json:
        return fault | {"handoff": fault.get("handoff") and self._quote(fault["handoff"])}

    def _first_faults(self) -> list[Json]:
        bad = {
            fault["id"]: self._fault(self._faults.get(fault["id"], {}) | fault)
            for fault in self._mistakes.get("faults", [])
        }
        return list((self._faults | bad).values())

    def _mended_faults(self) -> list[Json]:
        return [
            self._faults[bad["id"]] for bad in self._mistakes.get("faults", []) if bad["id"] in self._faults
        ]

    def _story(self, faults: list[str]) -> Json | None:
        parts = self._stories
        complaints = [one["text"] for one in parts["complaints"] if set(one["faults"]) & set(faults)]
        if not complaints:
            return None
        known = [parts["knows"][fault] for fault in faults if fault in parts["knows"]]
        return {"story": " ".join([self._good["world"]["customer"], complaints[0], *known, parts["ending"]])}

    def _grounded(self, notes: Json, tool: str = "") -> Json:
        grounds = [one | {"quote": self._quote(one["quote"], tool)} for one in notes.get("grounds", [])]
        return {"assumptions": []} | notes | {"grounds": grounds}

    def _quote(self, quote: str, tool: str = "") -> str:
        if not (reference := REFERENCE.fullmatch(quote)):
            return quote
        source, number = reference[1], int(reference[2])
        text = self._descriptions[tool] if source == "description" else self._documents[source]
        line = dict(enumerate(text.split("\n"), 1)).get(number, "").strip()
        if not line:
            raise RepliesError(f"the quote {quote} of {tool or 'the world'} names no line with text")
        return line

    def _functions(self, name: str) -> dict[str, str]:
        source = self._text(name)
        lines = source.splitlines(keepends=True)
        return {
            node.name: "".join(lines[node.lineno - 1 : node.end_lineno])
            for node in ast.parse(source, name).body
            if isinstance(node, ast.FunctionDef)
        }

    def _text(self, name: str) -> str:
        return (self._folder / name).read_text("utf-8-sig")

    def _yaml(self, stem: str, optional: bool = False) -> Any:
        path = self._folder / f"{stem}.yaml"
        if optional and not path.exists():
            return {}
        return YAML(typ="safe", pure=True).load(path) or {}


def _document(path: Path, digest: str) -> str:
    text = path.read_text("utf-8-sig", errors="replace")
    if hashlib.sha256(text.encode()).hexdigest() != digest:
        raise RepliesError(f"{path} is not the version that the replies quote by line; see their README")
    return text
