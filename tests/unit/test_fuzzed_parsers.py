"""Whatever a parser of ours is given, it reads it or refuses it in words. It never crashes."""

import contextlib
import io
import json
import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import json_schemas, patterns
from orchestrator.dependencies.reading import read_requirements
from orchestrator.errors import BadInputError
from orchestrator.grading.fields import amounts, dates, times
from orchestrator.importing.emails import readable
from orchestrator.pipelines.reading import read_pipeline
from orchestrator.sandboxes.images import Image
from orchestrator.schedules.cron import check_cron
from orchestrator.testsets.examination import Examiner
from orchestrator.testsets.reading import read_test_set
from orchestrator.text import dump_json
from tests.fuzzing import damaged_bytes, damaged_text, damaged_value, seeded
from tests.unit.test_importing_tables import workbook
from trialyard import samples

TOOLS = {
    "environment/tools.py": b"def cancel(state, order): ...",
    "environment/state.json": b'{"a": {"b": 1}}',
}
CALL = {"name": "cancel", "arguments": {"order": "W1"}}
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where?"}]
GRADERS = [
    {"type": "regex", "pattern": "a+"},
    {"type": "contains", "value": ["a"]},
    {"type": "json_schema", "schema": {"type": "object", "properties": {"a": {"enum": [1]}}}},
]
RECORDS = {
    "trialyard": [
        {"id": "a", "input": CHAT, "tags": ["t"], "expected": {"answer": ["Hull"], "graders": GRADERS}},
        {
            "id": "b",
            "input": "£3 on 2 May",
            "expected": {"fields": {"sum": "£3", "on": {"any_of": ["2 May"]}}},
        },
        {"id": "c", "customer": "Cancel.", "expected": {"actions": [CALL], "ignore": ["/a/*"]}},
        {"id": "d", "input": "Go.", "expected": {"changes": {"/a/b": 2}, "steps": {"s": {"answer": 1}}}},
    ],
    "inspect": [
        {"id": 1, "input": CHAT, "target": ["A"], "choices": ["Hull", "Leeds"], "metadata": {"k": 1}}
    ],
    "openai-evals": [{"input": CHAT, "ideal": ["Hull"]}],
    "langfuse": [
        {"id": "a", "input": {"q": "Where?"}, "expectedOutput": {"town": "Hull"}, "status": "ACTIVE"}
    ],
    "langsmith": [{"inputs": {"q": "Where?"}, "outputs": {"answer": "Hull"}, "metadata": {"k": 1}}],
    "promptfoo": [
        {
            "description": "One",
            "vars": {"q": ["Where?", "When?"]},
            "assert": [
                {"type": "icontains-any", "value": ["a", "{{q}}"]},
                {"type": "similar", "value": "a", "threshold": 0.5},
                {"type": "is-json", "value": {"type": "object"}},
                {"type": "llm-rubric", "value": "Is kind."},
            ],
        }
    ],
    "pydantic-evals": {
        "cases": [
            {"name": "a", "inputs": "Where?", "expected_output": "Hull", "evaluators": [{"Contains": "H"}]}
        ],
        "evaluators": ["EqualsExpected", {"LLMJudge": {"rubric": "Is kind."}}],
    },
    "tau-bench": [
        {
            "user_id": "u",
            "instruction": "Cancel.",
            "actions": [{"name": "cancel", "kwargs": {}}],
            "outputs": ["3"],
        }
    ],
    "tau2-bench": [
        {
            "id": "a",
            "user_scenario": {"persona": "Calm.", "instructions": {"reason_for_call": "Cancel."}},
            "initial_state": None,
            "evaluation_criteria": {
                "actions": [CALL],
                "communicate_info": ["3"],
                "nl_assertions": ["Is kind."],
            },
        }
    ],
}
TEXTS = {
    "cases.csv": 'id,input,expected_due,expected_sum,tags\n007,"Café, 2\nMay",2 May,2.50,a;b\nb,No,,[1],\n',
    "tests.csv": 'q,__expected,__expected2\nWho?,"contains-any:a,b",similar(0.8):Al\nWhy?,regex:a+,is-json\n',
    "cases.yaml": "- &a {id: a, input: 'Q', expected: {answer: [A]}}\n- <<: *a\n  id: b\n  input: |\n   Hi",
    "cases.jsonl": "".join(json.dumps(case) + "\n" for case in RECORDS["trialyard"][:2]),
}
EMAIL = (
    "From: =?utf-8?q?Zo=C3=A9?= <z@example.org>\nTo: a@example.org, (b) c@example.org\n"
    'Date: Tue, 2 May 2023 10:00:00 +0100\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="x"\n\n'
    "--x\nContent-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: base64\n\nSGVsbG8=\n"
    "--x\nContent-Type: image/png\nContent-Disposition: attachment; filename*=utf-8''a.png\n\nabc\n--x--\n"
)
PIPELINE = {
    "steps": [
        {"name": "a", "prompt": "{% for x in input.items %}{{ x | upper }}{% endfor %}", "schema": "s.json"},
        {"name": "b", "when": "steps.a.ok and not input", "code": "b.py:run"},
        {"name": "c", "command": ["python3", "b.py"]},
    ]
}
SCHEMA = {
    "$defs": {"n": {"type": "number", "multipleOf": 0.01}},
    "properties": {"a": {"$ref": "#/$defs/n"}, "b": {"pattern": "^a+$"}, "c": {"uniqueItems": True}},
    "required": ["a"],
}
BESIDE_PIPELINE = {"s.json": json.dumps(SCHEMA).encode(), "b.py": b"def run(input): ..."}


def push(files):
    """All that a push does short of a sandbox. What it accepts can be stored."""
    content = read_test_set(files)
    examiner = Examiner(content.manifest, content.files, content.environment_hash, content.cases)
    for case, line in zip(content.cases, content.lines, strict=True):
        examiner.examine(case, content.cases_file, line)
        assert "\0" not in case.id + "".join(case.tags)
    dump_json(examiner.needs().model_dump(mode="json"))
    return content


@contextlib.contextmanager
def read_or_refused():
    try:
        yield
    except BadInputError as error:
        problems = error.problems
    else:
        return
    assert problems
    assert all(one.message and (one.file or one.field) for one in problems), problems


@pytest.mark.parametrize("name", RECORDS)
def test_records_of_each_format(name):
    def read(records):
        return push({"cases.json": json.dumps(records).encode(), **TOOLS})

    @seeded(60)
    @given(damaged_value(RECORDS[name]))
    def check(records):
        with read_or_refused():
            read(records)

    assert read(RECORDS[name]).cases
    check()


@pytest.mark.parametrize("name", TEXTS)
def test_files_of_cases(name):
    @seeded(80)
    @given(damaged_bytes(TEXTS[name].encode()))
    def check(raw):
        with read_or_refused():
            push({name: raw})

    assert push({name: TEXTS[name].encode()}).cases
    check()


def test_workbooks():
    with zipfile.ZipFile(
        io.BytesIO(workbook([["id", "input", "answer"], [7, "Where?", 1.5], ["b", True, "=A1"]]))
    ) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    sheet = "xl/worksheets/sheet1.xml"

    @seeded(30)
    @given(
        st.one_of(
            damaged_bytes(parts[sheet]),
            st.integers(0, 99).map(lambda n: parts[sheet].replace(b"2", b"%d" % 7**n, 1 + n % 5)),
        )
    )
    def check(damaged):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, raw in (parts | {sheet: damaged}).items():
                archive.writestr(name, raw)
        with read_or_refused():
            push({"cases.xlsx": file.getvalue()})

    check()


@seeded(40)
@given(damaged_bytes(re.sub(rb"#.*", b"", (samples.INTAKE / "test-set" / "test-set.yaml").read_bytes())))
def test_manifests(raw):
    with read_or_refused():
        push({"test-set.yaml": raw, "cases.jsonl": TEXTS["cases.jsonl"].encode()})


def test_pipelines():
    @seeded(100)
    @given(damaged_value(PIPELINE).map(json.dumps) | damaged_text(json.dumps(PIPELINE)))
    def check(text):
        with read_or_refused():
            read_pipeline({"pipeline.yaml": text.encode(), **BESIDE_PIPELINE})

    assert read_pipeline({"pipeline.yaml": json.dumps(PIPELINE).encode(), **BESIDE_PIPELINE})
    check()


@seeded(60)
@given(damaged_value(SCHEMA), damaged_value({"a": 19.99, "b": "aa", "c": [1, {}]}))
def test_a_schema_that_is_accepted_can_be_applied(schema, value):
    with read_or_refused(), contextlib.suppress(ValueError):
        complaint = json_schemas.misfit(
            value, json_schemas.read_schema("s.json", json.dumps(schema).encode())
        )
        assert complaint is None or complaint.startswith("at /")


@seeded(100)
@given(
    damaged_bytes(
        b'requests[socks]>=2.0,<3 ; python_version > "3.8"  # why\nsix==1.16.0 \\\n --hash=sha256:ab\n'
    )
)
def test_requirements(raw):
    with read_or_refused():
        read_requirements("requirements.txt", raw)


@seeded(100)
@given(damaged_bytes(EMAIL.encode()))
def test_emails(raw):
    found = readable(raw)
    assert found is None or isinstance(found[0], str)


@pytest.mark.parametrize(
    ("parse", "good"),
    [
        (check_cron, "*/5 1-3,7 L jan-mar 5#2"),
        (Image.parse, "registry.example:5000/team/tools:7@sha256:" + "a" * 64),
        (
            lambda text: patterns.occurs(patterns.check_pattern(text), "ab"),
            r"(?i)(?P<a>[a-c\d]{1,3}|\p{L}+?)\1$",
        ),
    ],
    ids=["cron", "image", "pattern"],
)
def test_short_notations(parse, good):
    @seeded(100)
    @given(damaged_text(good))
    def check(text):
        with contextlib.suppress(ValueError):
            parse(text)

    parse(good)
    check()


@seeded(200)
@given(
    st.sampled_from(
        ["-$1,234.50 or 1.2k €", "(3 1/2)", "Tue 2nd May '23", "2023-05-02T19:30Z", "half past 7 pm"]
    ).flatmap(damaged_text)
)
def test_amounts_dates_and_times(text):
    for mark, order in ((None, None), ("comma", "day_first")):
        amounts.read_amount(text, mark)
        assert all(number.is_finite() for number in amounts.numbers_in(text, mark))
        dates.read_date(text, order, sure=True)
        list(dates.dates_in(text, order))
    times.read_time(text, sure=True)
    times.times_in(text)
