import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.documents import MAX_DEPTH, decode, load_yaml, read_json, read_json_lines, read_yaml
from orchestrator.errors import BadInputError
from orchestrator.testsets.cases import Manifest


def refusal(read, *arguments):
    with pytest.raises(BadInputError) as caught:
        read("file", *arguments)
    return str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_gives_the_encoding_and_is_dropped(encoding):
    assert decode("file", "\ufeffcafé 🙂".encode(encoding)) == "café 🙂"


@pytest.mark.parametrize(
    "raw",
    ["a\r\ncafé".encode("cp1252"), codecs.BOM_UTF8 + b"a\n\xff", "a\nb".encode("utf-16")[:-1], b"a\n\0"],
)
def test_an_unknown_encoding_is_refused_at_its_line_and_not_guessed(raw):
    message = refusal(decode, raw)
    assert message.startswith("file:2: ")
    assert "UTF-8" in message


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_json_lines_split_only_at_line_ends_and_keep_their_numbers(end):
    raw = end.join(['"a\u2028b\x85c"', "", "  ", "\ufeff9007199254740993", ""]).encode()
    assert list(read_json_lines("file", raw)) == [(1, "a\u2028b\x85c"), (4, 9007199254740993)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, "a": 2}', 'duplicate key "a"'),
        ("// cases", "JSON has no comments"),
        ("```json", "code fence"),
        ("[NaN]", "NaN and Infinity"),
        ("[-Infinity]", "NaN and Infinity"),
        ("[1e999]", "too large"),
        ("1" * 400 + ".5", "too large"),
        ("1" * 5000, "out of range"),
        ('"\\ud800"', "lone surrogate"),
        ('"\\udc00"', "lone surrogate"),
        ('{"é": 1,}', "column 9: trailing comma"),
        ("[" * 101 + "]" * 101, "more than 100 levels"),
        ("[" * 100_000, "more than 100 levels"),
    ],
    ids=lambda text: text[:20],
)
def test_what_json_parsers_disagree_on_is_refused_at_its_line(text, cause):
    raw = f"\n\n{text}".encode()
    for read in (read_json, lambda *file: list(read_json_lines(*file))):
        message = refusal(read, raw)
        assert message.startswith("file:3: ")
        assert cause in message


def test_brackets_and_exponents_inside_text_are_only_text():
    value = ['\\"' + "[" * 200, "1e999", "\\ud800", "🙂"]
    assert read_json("file", json.dumps(value).encode()) == value


@pytest.mark.parametrize("read", [read_json, load_yaml])
def test_nesting_up_to_the_limit_is_read(read):
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert read("file", text.encode()) == json.loads(text)


@pytest.mark.parametrize("text", ["NO", "on", "007", "2024-05-15", "12:30", "0x1F", "1_000", "+44", "1.2.3"])
def test_yaml_keeps_as_typed_what_json_would_not_call_a_number(text):
    assert load_yaml("file", f"{text}: {text}".encode()) == {text: text}


def test_yaml_reads_numbers_booleans_and_null_unless_quoted():
    raw = b"[7, -0.5, 1e3, true, False, null, ~, '7', !!str 7, \"\\ud83d\\ude42\", {1: }]"
    assert repr(load_yaml("file", raw)) == repr(
        [7, -0.5, 1000.0, True, False, None, None, "7", "7", "🙂", {"1": None}]
    )


def test_a_mapping_s_own_keys_win_over_merged_ones():
    assert load_yaml("file", b"a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}")["b"] == {"x": 1, "y": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  b: 1\n  b: 2", "file:3: a.b: duplicate key"),
        ("a: 1\nb: .nan", "file:2: b: not a finite number"),
        ("a: 1\nb: 1e999", "file:2: b: not a finite number"),
        ('a: "\\ud800"', "file:1: a: has a lone surrogate"),
        ("a: !!python/name:len", "file:1: a: the tag"),
        ("a: &a [*a]", "file:1: a.0: no anchor"),
        ("a: {{ b }}", "file:1: a: a key must be text"),
        ("a: 1\n---\nb: 2", "file:3: a second document"),
        ("a:\n\tb: 1", "file:2: not valid YAML"),
        ("a: 1\nb: \x1b", "file:2: not valid YAML: the character U+001B"),
        ('a: 1\nb: "\\UFFFFFFFF"', "file:2: not valid YAML"),
        ("a: " + "[" * 101, "file:1: a: nested more than 100"),
        (f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a", "file:2: b: nested more than 100"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_yaml_is_refused_with_its_line_and_field(text, message):
    assert refusal(load_yaml, text.encode()).startswith(message)


def test_a_no_break_space_that_breaks_yaml_is_named():
    assert "line 1 has a no-break space" in refusal(load_yaml, "a:\xa01\nb: 2".encode())


def test_aliases_cannot_blow_a_small_file_up():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    assert "aliases expand" in refusal(load_yaml, "\n".join(["a0: &a0 []", *levels]).encode())


def test_a_model_s_complaints_get_their_lines():
    raw = b"name: a\ngrading:\n  ignore:\n    - /a\n    - b\n  forbidden_calls:\n    - {}\ncolour:\n  red\n"
    places = [line.split(": ")[:2] for line in refusal(read_yaml, raw, Manifest).splitlines()]
    assert places == [
        ["file:5", "grading.ignore.1"],
        ["file:7", "grading.forbidden_calls.0.name"],
        ["file:8", "colour"],
    ]


@pytest.mark.parametrize("raw", [b"# nothing yet\n", b"description:\ngrading:\n  # ignore: [/a]\n"])
def test_what_is_commented_out_gives_the_defaults(raw):
    assert read_yaml("file", raw, Manifest) == Manifest()


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.text("ab01 \n\r-:?,[]{}&*!|>'\"%#\\<é.", max_size=20), st.sampled_from([read_json, load_yaml]))
def test_any_text_gives_json_values_or_a_refusal_with_a_line(text, read):
    try:
        outcome = read("file", text.encode())
    except BadInputError as error:
        outcome = error
    if isinstance(outcome, BadInputError):
        assert outcome.problems[0].line >= 1
    else:
        assert json.loads(json.dumps(outcome, allow_nan=False)) == outcome
