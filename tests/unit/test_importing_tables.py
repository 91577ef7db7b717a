import csv
import io
import json
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import BadInputError, TooLargeError
from orchestrator.exporting.cases import headers_for, row_of
from orchestrator.exporting.formats import as_csv
from orchestrator.importing.options import ImportOptions
from orchestrator.testsets.reading import read_test_set

CLEAN = 'id,input,expected_due_date,expected_total\n007,"Café, 12.50\nby May",May,12.50\nb,No,,1.250\n'


def read(content, name="cases.csv", files=None, **options):
    raw = content if isinstance(content, bytes) else content.encode()
    return read_test_set({name: raw, **(files or {})}, ImportOptions(**options))


def told(content, kind):
    return [(notice.line, notice.message) for notice in content.notices.listed if notice.kind == kind]


def workbook(rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_a_marked_file_keeps_its_first_header_and_its_cells_as_typed():
    content = read("\ufeffid,question,answer\n007,9007199254740993,007\nNO,'=1,9007199254740993\n")
    assert [(case.id, case.input, case.expected.answer) for case in content.cases] == [
        ("007", "9007199254740993", "007"),
        ("NO", "'=1", "9007199254740993"),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Intake, spring\n\nInput,\n" + CLEAN.replace("\nb,", "\n,,,\n\nb,"),
        CLEAN.replace("id,input,expected_due_date", " ID ,Input,Expected Due Date"),
        'id;input;expected_due_date;expected_total\n007;"Café, 12.50\nby May";May;12,50\nb;No;;1,250\n',
        "sep=|\nid|input|expected_due_date|expected_total|\n"
        '007|"Café, 12.50\nby May"|May|12.50|\nb|No||1.250|',
        "id\tinput\texpected_due_date\texpected_total\n"
        '007\t"Café, 12.50\nby May"\tMay\t12.50\nb\tNo\t\t1.250',
        workbook(csv.reader(io.StringIO(CLEAN))),
    ],
    ids=lambda _: "",
)
def test_however_a_table_was_saved_it_is_the_same_test_set(saved):
    assert read(saved).hash == read(CLEAN).hash


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input;answer\nHow much?;1,250\n", r"cases.csv:2: answer: in '1,250' the decimal mark could be"),
        ("input;answer\na;1,5\nb;2.5\n", "decimal mark could be"),
        (b"input,answer\n" + "Привет,да".encode("cp1251"), "cases.csv:2: is not UTF-8 .* `encoding`"),
        ("input,Answer,answer\na,b,c\n", "cases.csv:1: two columns are called 'answer'"),
        ("input,answer,ideal\na,b,c\n", "'answer' and 'ideal' could both be the answer"),
        ("email,body,total\na,b,c\n", "any of the columns 'email', 'body' could be the input"),
        ("Frage,Antwort\na,b\n", "none of the columns 'Frage', 'Antwort' is known as the input; .*--column"),
        ("input,answer\na,b\nc,1,250\n", "cases.csv:3: has 3 cells, and the header 2"),
        ('input,answer\na,b\n"c,d\ne,f\n', "cases.csv:3: not valid CSV"),
        ("input,answer,holdout\na,b,maybe\n", "cases.csv:2: holdout: must be yes or no"),
        ("file,answer\n../a.txt,b\n", "cases.csv:2: file: '../a.txt' must be a path within"),
        ("file,answer\na.txt,b\n", "cases.csv:2: file: there is no file 'a.txt'"),
        (
            "input,answer\na,\n",
            "no row can become a case\ncases.csv:2: the whole row: it has nothing to grade",
        ),
    ],
)
def test_what_is_ambiguous_or_damaged_is_refused_by_name(text, message):
    with pytest.raises(BadInputError, match=message):
        read(text)


def test_options_settle_what_the_file_leaves_open():
    saved = b"Frage;Antwort\n" + "Сколько;1,250".encode("cp1251")
    declared = {"test-set.yaml": b"import: {encoding: cp1251, decimal: point, columns: {frage: input}}"}
    for decimal, answer in ((None, "1,250"), ("comma", "1.250")):
        [case] = read(saved, files=declared, columns={"Antwort": "answer"}, decimal=decimal).cases
        assert (case.input, case.expected.answer) == ("Сколько", answer)


def test_a_cell_may_be_long_and_hold_a_line_separator():
    text = "a\u2028" * 100_000
    assert read(f"input,answer\n{text},b\n").cases[0].input == text


def test_a_sheet_marks_values_expects_of_steps_and_names_sources():
    content = read(
        "source,site,time,total,seats,who,steps.detect.is_request,steps.verify.skipped,derived\n"
        "mail/a.txt; scan.pdf,uncertain: Leeds | Hull,"
        "any of: 7 pm | 19:00,derived: 30,2,(not graded),yes,no,Seats",
        files={"mail/a.txt": "Dear\r\nall".encode("utf-16"), "scan.pdf": b"%PDF"},
        columns={name: f"fields.{name}" for name in ("site", "time", "total", "seats", "who")},
    )
    [case] = content.cases
    assert (case.input, case.attachments, [*content.files]) == ("Dear\nall", ("scan.pdf",), ["scan.pdf"])
    assert case.expected.model_dump(exclude_defaults=True) == {
        "fields": {
            "site": {"uncertain": ["Leeds", "Hull"]},
            "time": {"any_of": ["7 pm", "19:00"]},
            "total": {"derived": "30"},
            "seats": {"derived": "2"},
        },
        "steps": {"detect": {"fields": {"is_request": "yes"}}, "verify": {"skipped": False}},
    }


@pytest.mark.parametrize(
    ("header", "place", "meaning"),
    [
        ("email,supplier", lambda case: case.expected.fields, "expected fields"),
        ("answer,supplier", lambda case: case.input, "the input"),
        ("question,answer,supplier", lambda case: case.metadata, "metadata"),
    ],
)
def test_an_unknown_column_fills_what_the_table_lacks_and_says_so(header, place, meaning):
    content = read(f"{header}\n{'x,' * header.count(',')}Acme\n")
    assert place(content.cases[0]) == {"supplier": "Acme"}
    assert told(content, "assumed")[0][1].startswith(f"'supplier': read as {meaning}")


def test_ids_that_the_file_lacks_survive_new_rows_another_order_and_a_corrected_answer():
    def ids(*rows):
        return {
            (case.input, case.expected.answer): case.id
            for case in read("\n".join(["input,answer", *rows])).cases
        }

    before, after = ids("a,1", "b,2", "b,3"), ids("new,0", "b,3", "b,2", "a,9", "new,0")
    assert [before["a", "1"], before["b", "2"], before["b", "3"]] == [
        after["a", "9"],
        after["b", "2"],
        after["b", "3"],
    ]
    assert len({case.id for case in read("input,answer\na,1\na,1\na,1").cases}) == 3


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (date(2026, 3, 4), "dd/mm/yyyy", "2026-03-04"),
        (datetime(2026, 3, 4, 19, 30), "yyyy-mm-dd h:mm", "2026-03-04 19:30"),  # noqa: DTZ001
        (time(19), "h:mm", "19:00"),
        (0.07, "0%", "7%"),
        (0.1234, "0%", "12.34%"),
        (7, "000", "007"),
        ("007", "@", "007"),
        (12.5, "0.00", "12.50"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012345, "General", "123456789012345"),
        ("9007199254740993", "@", "9007199254740993"),
    ],
)
def test_a_workbook_s_cells_stay_as_typed(value, number_format, text):
    saved = workbook(
        [["input", "answer"], ["a", value]],
        lambda sheet: setattr(sheet["B2"], "number_format", number_format),
    )
    assert read(saved, "cases.xlsx").cases[0].expected.answer == text


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("=1+1", "the formula has no stored result"),
        ("#N/A", "holds the error"),
        (9007199254740990, "a number keeps only 15"),
    ],
)
def test_a_cell_that_has_lost_its_value_is_refused(value, message):
    with pytest.raises(BadInputError, match=f"cases.xlsx:2: B2: {message}"):
        read(workbook([["input", "answer"], ["a", value]]), "cases.xlsx")


def test_a_cell_merged_down_belongs_to_each_row():
    saved = workbook(
        [["input", "answer"], ["a", "yes"], ["b"], ["c", "no"]], lambda sheet: sheet.merge_cells("B2:B3")
    )
    assert [case.expected.answer for case in read(saved, "cases.xlsx").cases] == ["yes", "yes", "no"]


def test_of_several_sheets_only_an_evident_or_named_one_is_read():
    def with_sheet(*rows):
        return workbook(
            [["input", "answer"], ["a", "1"]],
            lambda sheet: [*map(sheet.parent.create_sheet("More").append, rows)],
        )

    assert "the sheet 'More'" in told(read(with_sheet(["Read me"]), "a.xlsx"), "dropped")[0][1]
    both = with_sheet(["input", "answer"], ["b", "2"])
    with pytest.raises(BadInputError, match="any of the sheets"):
        read(both, "a.xlsx")
    assert read(both, "a.xlsx", sheet="More").cases[0].input == "b"


def test_a_damaged_or_inflating_workbook_is_refused():
    saved = io.BytesIO(workbook([["input", "answer"], ["a", "1"]]))
    with pytest.raises(BadInputError, match="cannot be read as a workbook"):
        read(saved.getvalue()[:-100], "a.xlsx")
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/theme/theme2.xml", b" " * (6 << 20))
    with pytest.raises(TooLargeError, match="unpacks to more than"):
        read(saved.getvalue(), "a.xlsx")


PIECES = [
    "=1",
    "'",
    "-5",
    "@",
    "\t",
    "\r",
    "\n",
    " ",
    "|",
    ",",
    ";",
    '"',
    "\0",
    "é",
    "[]",
    "{}",
    "any of:",
    "(not graded)",
]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join).filter(str.strip)
FIELD = (
    st.none() | TEXT | st.integers(-2, 2) | st.lists(TEXT, max_size=2).map(lambda some: {"uncertain": some})
)
EXPECTED = st.fixed_dictionaries(
    {"answer": TEXT | st.lists(TEXT, min_size=1, max_size=2) | st.booleans()}
) | (
    st.fixed_dictionaries(
        {"fields": st.dictionaries(st.sampled_from(["a", "B c", "d.e", "id"]), FIELD, min_size=1)}
    )
)
CASE = st.fixed_dictionaries(
    {"input": TEXT | st.dictionaries(TEXT, TEXT, min_size=1), "expected": EXPECTED},
    optional={"customer": TEXT, "holdout": st.booleans(), "tags": st.sampled_from([["a, b"], ["-a", "b"]])},
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(CASE, min_size=1, max_size=3))
def test_exported_cases_hold_no_formula_and_come_back_the_same(cases):
    original = read(json.dumps(cases), "cases.json")
    bodies = [json.loads(entry.body) for entry in original.cases.entries]
    headers = headers_for(iter(bodies))
    exported = "".join(as_csv(headers, (row_of(body, headers) for body in bodies)))
    cells = [cell for row in csv.reader(io.StringIO(exported, newline="")) for cell in row]
    assert not any(cell.lstrip(" ").startswith(("=", "+", "-", "@")) or cell[:1] == "\t" for cell in cells)
    assert read(exported).hash == original.hash


@pytest.mark.parametrize("cell", ["#DIV/0!", "9.00720E+15", "icontains:bonjour"])
def test_an_expectation_that_looks_like_an_accident_is_kept_and_pointed_out(cell):
    content = read(f"input,expected\na,b\nc,{cell}\n")
    assert (content.cases[1].expected.answer, told(content, "assumed")[0][0]) == (cell, 3)


def test_a_decimal_comma_is_read_after_any_grouping():
    content = read("input;answer\na;1 250,75\nb;1.250,75 €\n")
    assert [case.expected.answer for case in content.cases] == ["1 250.75", "1,250.75 €"]


def test_rows_that_all_name_one_long_text_cannot_fill_the_memory(monkeypatch):
    monkeypatch.setattr("orchestrator.testsets.reading.MAX_ALL_CASES_BYTES", 1 << 20)
    with pytest.raises(TooLargeError, match=r"cases\.csv:4: .* 1 MB in all"):
        read("file,answer\n" + "a.txt,b\n" * 9, files={"a.txt": b"a" * 400_000})


def test_a_field_with_its_own_decimal_mark_keeps_its_cells():
    declared = {"test-set.yaml": b"fields: {total: {type: number, decimal: comma}}"}
    [case] = read("input;Total (expected);expected_tax\nIt is 1,250;1,250;0,5\n", files=declared).cases
    assert case.expected.fields == {"total": "1,250", "tax": "0.5"}


def test_candidates_without_a_bar_and_lists_over_columns_are_pointed_out():
    content = read("input,expected_site\nWhere?,uncertain: Leeds or Hull\n")
    assert any("only by |" in message for _, message in told(content, "assumed"))
    with pytest.raises(BadInputError, match="put it in one cell"):
        read("input,expected_lines.0.sku\nWhat?,A1\n")


def test_an_email_is_read_as_its_reader_sees_it():
    head = b"Subject: =?utf-8?q?Gr=C3=BC=C3=9Fe?=\nContent-Type: text/plain; charset=utf-8\n"
    mail = head + b"Content-Transfer-Encoding: quoted-printable\n\nM=C3=BCller=\n GmbH\n"
    [case] = read("file,expected_who\na.eml,Müller GmbH\n", files={"a.eml": mail}).cases
    assert case.input == "Subject: Grüße\n\nMüller GmbH\n"
