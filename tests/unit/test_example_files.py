"""Reading the examples that cases are drafted from."""

import pytest

from orchestrator.errors import BadInputError
from tests.unit.test_importing_tables import workbook
from trialyard.cli.example_files import read_examples

EXAMPLE = {"id": "t1", "input": "Refund 1,50 €.", "Outcome": "1,50"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.csv",
            "Tickets of May\r\n\r\nID;Input;Outcome;Note\r\nt1;Refund 1,50 €.;1,50;\r\n".encode("utf-16"),
        ),
        ("a.jsonl", '\ufeff{"id": "t1", "input": "Refund 1,50 €.", "Outcome": "1,50"}\n\n'.encode()),
        ("a.yaml", 'examples:\n- {id: t1, input: "Refund 1,50 €.", Outcome: "1,50"}\n'.encode()),
    ],
)
def test_each_format_gives_the_same_example(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_examples(tmp_path / name) == [EXAMPLE]


def test_a_folder_gives_its_text_files_and_names_what_it_leaves_out(tmp_path, capsys):
    (tmp_path / "one.txt").write_bytes(b"Asked.\r\nDone.")
    (tmp_path / "scan.png").write_bytes(b"\x89PNG")
    (tmp_path / ".notes.txt").write_text("Private.")
    assert read_examples(tmp_path) == [{"id": "one", "text": "Asked.\nDone."}]
    assert "scan.png: left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"a": "b"}\n{"input": "Only asked."}', "a.jsonl:2: does not show what the person did"),
        ('{"id": 1, "a": "b"}\n{"id": 1, "a": "c"}', "a.jsonl:2: the id '1' is used twice"),
        ('{"a": "b"}\n{"input": 7, "a": "b"}', "a.jsonl:2: input: must be text"),
        ('{"a": "b"}\n7', "a.jsonl:2: an example is text or an object"),
        ('{"a": "b"}\n{"a"', "a.jsonl:2: not valid JSON"),
        ('{"a": "b"}\n' * 201, "a.jsonl:201: one draft takes at most 200"),
    ],
    ids=range(6),
)
def test_a_bad_example_is_refused_with_its_line(tmp_path, content, words):
    (tmp_path / "a.jsonl").write_text(content)
    with pytest.raises(BadInputError, match=words):
        read_examples(tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((f"a.{suffix}", b"") for suffix in ("csv", "json", "jsonl", "txt", "xlsx", "yaml")),
        ("marked.jsonl", "\ufeff\r\n".encode()),
        ("marked.csv", "\ufeff\r\n".encode()),
        ("blank.xlsx", workbook([])),
    ],
    ids=range(9),
)
def test_an_empty_file_is_named_as_an_empty_examples_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInputError) as caught:
        read_examples(tmp_path / name)
    assert str(caught.value) == f"{tmp_path / name}: the examples file is empty"
