"""The parts of a build that need no service: tool lists, quotes, code, stories, combining, the folder."""

import json
import runpy
import sys
from itertools import islice
from types import ModuleType

import pytest

from orchestrator.builds.combining import combinations
from orchestrator.builds.quotes import Documents
from orchestrator.builds.replies import RejectedError
from orchestrator.builds.sources import require_one_function, signature_of, tools_module
from orchestrator.builds.spec import Policy
from orchestrator.builds.stories import require_no_tool
from orchestrator.builds.tool_lists import read_tools
from orchestrator.builds.views import BuiltFault
from orchestrator.errors import BadInputError
from trialyard.cli.build_folder import BuildFolder

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
PAY = {"name": "pay", "description": "Pays."}


@pytest.mark.parametrize(
    "listed",
    [
        [{"type": "function", "function": PAY | {"parameters": SCHEMA}, "used_by": "agent"}],
        [{"type": "function", "function": PAY | {"parameters": SCHEMA, "used_by": "agent"}}],
        [{"type": "function", **PAY, "parameters": SCHEMA, "strict": True}],
        [PAY | {"input_schema": SCHEMA}],
        {"tools": [PAY | {"inputSchema": SCHEMA}], "nextCursor": None},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [PAY | {"inputSchema": SCHEMA}]}},
        {"agent": {"tools": [PAY | {"inputSchema": SCHEMA}]}, "customer": []},
    ],
)
def test_every_form_of_tool_list_gives_the_same_tool(listed):
    assert [tool.model_dump() for tool in read_tools(listed)] == [
        PAY | {"parameters": SCHEMA, "used_by": "agent"}
    ]


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        ("pay", "must be a list of tools"),
        ([], "no tool of the agent's"),
        ({"customer": [PAY]}, "no tool of the agent's"),
        (["pay"], "tools.0: a tool must be an object with a name"),
        ([{"name": "billing.pay"}], "providers accept only names"),
        ([{"name": "shared"}], "is not 'shared'"),
        ([{"name": "a-b"}, {"name": "a_b"}], "tools.1: a_b cannot be told from a-b"),
        ([PAY | {"used_by": "user"}], "`used_by` must be"),
        (
            [PAY | {"used_by": "customer"}, {"name": "b", "usedby": "customer"}],
            "tools.1: b: `used_by` must be",
        ),
        ({"agent": [PAY | {"used_by": "customer"}]}, "agent.0: pay: `used_by` is customer"),
        ([PAY | {"parameters": {"id": "string"}}], "each input under `properties`"),
        ([PAY | {"arguments": SCHEMA}], "pay: its inputs are under `arguments`"),
        ([PAY | {"Parameters": SCHEMA}], "pay: its inputs are under `Parameters`"),
        ([PAY | {"parameters": {"type": "array"}}], "of the type object"),
        ([PAY | {"parameters": {"properties": {"id": {"type": "text"}}}}], "not valid JSON Schema"),
        ([PAY | {"parameters": SCHEMA | {"required": ["other"]}}], "`required` must list only"),
    ],
)
def test_a_malformed_tool_list_is_refused_with_its_place(listed, words):
    with pytest.raises(BadInputError) as refusal:
        read_tools(listed)
    assert words in str(refusal.value)


def test_a_signature_takes_inputs_that_python_cannot_name():
    schema = {"properties": {"zip": {}, "state": {}, "from": {}}, "required": ["state"]}
    (tool,) = read_tools([{"name": "set-address", "parameters": schema}])
    assert signature_of(tool) == "def set_address(_state, state, zip=None, **others):"


@pytest.mark.parametrize(
    ("quote", "line"),
    [
        ("Refunds are disallowed after 30 days.", 3),
        ("after 30 days. Ask a manager", 3),
        ("Ask a `manager`.", 4),
        ("allowed after 30 days", None),
        ("after 3", None),
        ("Refunds are disallowed after 60 days.", None),
        ("refunds are disallowed", None),
        ("Refunds are ... 30 days", None),
        (" ** ", None),
        ("退款", 5),
    ],
)
def test_a_quote_is_found_only_word_for_word(quote, line):
    text = "# Refunds\n\nRefunds are **disallowed** after  30 days.\nAsk a manager.\n不得退款给客户"
    found = Documents([Policy(name="a", text="Other."), Policy(name="b", text=text)]).place_of(quote)
    assert found == (line and ("b", line))


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("Agents can't refund.", "Agents can"),
        ("It is non-refundable.", "refundable."),
        ("Refund up to $1,000.", "up to $1"),
        ("Add 0.5 GB.", "5 GB"),
        ("Возврат невозможен.", "возможен."),
    ],
)
def test_a_quote_never_starts_or_ends_inside_a_word_or_a_number(text, part):
    assert Documents([Policy(name="a", text=text)]).place_of(part) is None
    assert Documents([Policy(name="a", text=f"{text}\n{part} Yes.")]).place_of(part) == ("a", 2)


@pytest.mark.parametrize(
    "code",
    [
        "def other(state): pass",
        "from datetime import datetime\ndef pay(state): pass",
        "def _helper(): pass\ndef pay(state): pass",
        "async def pay(state): pass",
        "def pay(state): pass\0",
        "",
    ],
)
def test_code_that_could_collide_with_another_tools_is_sent_back(code):
    require_one_function("import shared\n\ndef pay(state):\n    import re", "pay", "code")
    with pytest.raises(RejectedError):
        require_one_function(code, "pay", "code")


def test_deeply_nested_code_is_judged_like_any_other():
    code = "def pay(state):\n    return " + " + ".join(["1"] * 800)
    require_one_function(code, "pay", "code")
    with pytest.raises(RejectedError, match="named refund"):
        require_one_function(code, "refund", "code")


@pytest.mark.parametrize(
    ("story", "is_kept"),
    [
        ("You will pay, and reboot the phone.", True),
        ("You call `pay`.", False),
        ("Use the pay tool.", False),
        ("Try Reboot_Phone.", False),
        ("Ask for getPlan.", False),
    ],
)
def test_a_story_may_use_a_plain_word_but_not_a_tools_name(story, is_kept):
    try:
        require_no_tool(story, ["pay", "reboot_phone", "getPlan"])
    except RejectedError:
        assert not is_kept
    else:
        assert is_kept


def fault(name, path, handoff=None):
    setup = [{"path": path, "value": 0}]
    return BuiltFault(
        id=name, description="", symptom="", setup=setup, failing=[], repair=[], handoff=handoff
    )


def test_combinations_cover_every_fault_and_size_and_never_clash():
    faults = [fault(f"f{n}", f"/switches/{n}") for n in range(12)]
    faults += [fault("inner", "/line/status"), fault("outer", "/line"), fault("locked", "/sim", "Escalate.")]
    chosen = [{one.id for one in together} for together in islice(combinations(faults), 200)]
    assert [len(ids) for ids in chosen[:4]] == [2, 3, 4, 5]
    assert set().union(*chosen[:5]) == {one.id for one in faults} - {"locked"}
    assert len(set(map(frozenset, chosen))) == 200
    assert not [ids for ids in chosen if ids >= {"inner", "outer"} or "locked" in ids]


def test_combinations_end_when_there_are_no_more():
    faults = [fault(name, f"/{name}") for name in "abc"]
    assert sorted("".join(one.id for one in each) for each in combinations(faults)) == [
        "ab",
        "abc",
        "ac",
        "bc",
    ]
    assert list(combinations(faults[:1])) == []


def test_a_folder_takes_a_newer_build_but_keeps_what_a_person_wrote(tmp_path):
    folder = BuildFolder(tmp_path / "out")
    folder.write({"cases.jsonl": "one", "environment/customer_tools.py": "old"})
    (folder.root / "notes.txt").write_text("mine")

    folder.write({"cases.jsonl": "two", "../outside": "no"})

    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {"out/cases.jsonl", "out/notes.txt", "out/build/checksums.json"}
    assert list(json.loads((folder.root / "build/checksums.json").read_text())) == ["cases.jsonl"]
    (folder.root / "environment/tools.py").write_text("mine")
    with pytest.raises(BadInputError, match=r"edits to environment/tools\.py;"):
        folder.write({"cases.jsonl": "three"})
    assert (folder.root / "cases.jsonl").read_text() == "two"


def test_a_tool_named_like_a_builtin_hides_it_from_no_tool(tmp_path, monkeypatch):
    written = {
        "list": "def list(state): return list(state)",
        "filter": "def filter(state, list):\n    return [*filter(None, list)]",
        "rows": "def rows(state, of: list[str] = ()):\n    return [list(state[key]) for key in of]",
    }
    (tmp_path / "tools.py").write_text(tools_module("Tools.", written.items()))
    monkeypatch.setitem(sys.modules, "shared", ModuleType("shared"))

    tools = runpy.run_path(str(tmp_path / "tools.py"))

    assert tools["list"]({"a": "xy"}) == ["a"]
    assert tools["filter"]({}, list=[0, 1]) == [1]
    assert tools["rows"]({"a": "xy"}, of=["a"]) == [["x", "y"]]
