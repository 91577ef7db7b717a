"""Input beyond each limit, read under a cap on memory and processor time: python -m tests.oversized"""

import io
import json
import resource
import time
import zipfile

import psutil

from orchestrator import json_schemas, patterns
from orchestrator.dependencies.reading import read_requirements
from orchestrator.errors import BadInputError
from orchestrator.pipelines.reading import read_pipeline
from orchestrator.testsets.reading import read_test_set
from orchestrator.text import load_json
from orchestrator.versions.uploads import gather
from tests.unit.test_importing_tables import workbook

ADDED_MEMORY = 400 << 20
CPU_SECONDS = 60

CASE = b'{"input": "Q", "expected": {"answer": "A"}}\n'
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def _cases(name, raw, **beside):
    return read_test_set({name: raw} | beside)


def _pipeline(step, **beside):
    return read_pipeline({"pipeline.yaml": json.dumps({"steps": [{"name": "a"} | step]}).encode()} | beside)


def _swollen(part, megabytes):
    """A small workbook in which one part unpacks to this size."""
    with zipfile.ZipFile(file := io.BytesIO(workbook([["input", "answer"], ["Q", "A"]])), "a") as archive:
        (member := zipfile.ZipInfo(part)).compress_type = zipfile.ZIP_DEFLATED
        with archive.open(member, "w") as written:
            for _ in range(megabytes):
                written.write(bytes(1 << 20))
    return _cases("cases.xlsx", file.getvalue())


def _fanned_out():
    tests = [{"vars": {name: [*"0123456789"] for name in "abcdefghijkl"}, "assert": [{"type": "is-json"}]}]
    return _cases("cases.json", json.dumps(tests).encode())


def _many_graders():
    graders = [{"type": "exact", "value": n} for n in range(51)]
    return _cases("cases.jsonl", json.dumps({"input": "Q", "expected": {"graders": graders}}).encode())


def _doubling_schema():
    steps = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}
    return json_schemas.misfit(1, {"$defs": steps | {"60": {}}, "$ref": "#/$defs/0"}, 0.1)


READERS = {
    "files in an upload": lambda: gather((f"{n}.txt", b"") for n in range(10**9)),
    "bytes in an upload": lambda: gather((f"{n}.txt", raw) for raw in [bytes(1 << 20)] for n in range(10**9)),
    "cases": lambda: _cases("cases.csv", b"input,answer\n" + b"".join(b"%d,A\n" % n for n in range(100_001))),
    "cases with an environment": lambda: _cases(
        "cases.csv", b"input,answer\n" + b"Q,A\n" * 10_001, **{"environment/tools.py": b""}
    ),
    "graders": _many_graders,
    "steps": lambda: read_pipeline(
        {"pipeline.yaml": json.dumps({"steps": [{"name": f"s{n}"} for n in range(51)]}).encode()}
    ),
    "requirements": lambda: read_requirements("requirements.txt", b"tabulate\n" * 501),
    "one JSON case": lambda: _cases("cases.jsonl", CASE.replace(b"Q", b"Q" * 20_000_000)),
    "one CSV cell": lambda: _cases("cases.csv", b"input,answer\n" + b"Q" * 20_000_000 + b",A\n"),
    "a line of tiny values": lambda: _cases(
        "cases.jsonl", CASE.replace(b'"Q"', b"[%s0]" % (b"[]," * 10_000_000))
    ),
    "a state of tiny values": lambda: _cases(
        "cases.jsonl",
        CASE,
        **{"environment/tools.py": b"", "environment/state.json": b'{"a": [%s0]}' % (b"[]," * 10_000_000)},
    ),
    "columns": lambda: _cases("cases.csv", b"input,answer" + b",x" * 2_000_000 + b"\nQ,A\n"),
    "nested JSON": lambda: _cases("cases.json", b"[" * 500_000),
    "nested YAML": lambda: _cases("cases.yaml", b"[" * 500_000),
    "a nested reply": lambda: load_json(b"[" * 500_000),
    "YAML's length": lambda: _cases("cases.yaml", b"- a\n" * 5_000_000),
    "YAML's aliases": lambda: _cases("cases.jsonl", CASE, **{"test-set.yaml": ALIASES.encode()}),
    "a workbook's cells": lambda: _swollen("xl/worksheets/sheet2.xml", 201),
    "a workbook's other parts": lambda: _swollen("xl/theme/theme2.xml", 6),
    "combinations of variables": _fanned_out,
    "a template's length": lambda: _pipeline({"prompt_file": "p.md"}, **{"p.md": b"{{ input }}" * 500_000}),
    "a nested template": lambda: _pipeline({"prompt": "{{" + "(" * 50_000}),
    "a Python file": lambda: _pipeline({"code": "a.py:f"}, **{"a.py": b"x = 1\n" * 2_000_000}),
    "a pattern's repeats": lambda: patterns.check_pattern("((a{1000}){1000}){1000}"),
    "a pattern's time": lambda: patterns.occurs("(a|aa)+$", "a" * 100 + "!", 0.1),
    "a schema's time": _doubling_schema,
}


def main():
    memory = psutil.Process().memory_info().vms + ADDED_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    for name, read in READERS.items():
        started, said = time.process_time(), "accepted"
        try:
            read()
        except (BadInputError, ValueError, TimeoutError, MemoryError) as error:
            said = str(error) or type(error).__name__
        print(json.dumps([name, said[:300], round(time.process_time() - started, 2)]), flush=True)


if __name__ == "__main__":
    main()
