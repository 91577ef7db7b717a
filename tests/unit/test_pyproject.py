import pytest
from packaging.requirements import Requirement

from orchestrator.dependencies.reading import beside, read_requirements
from orchestrator.errors import BadInputError

STANDARD = """\
[project]
name = "helpdesk"
keywords = ["tabulate"]
dependencies = [
    "openai>=1.40",  # the model
    'Tabulate[widechars] (>=0.9,<1.0)',
    "tomli; python_version < '3.11'",
]
optional-dependencies.test = ["pytest"]

[dependency-groups]
dev = ["ruff"]

[tool.poetry.dependencies]
openai = {source = "mirror"}
"""


def read(text, encoding="utf-8"):
    return read_requirements("pyproject.toml", text.encode(encoding))


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_the_projects_dependencies_are_read_with_their_lines(encoding, end):
    assert [(one.name, one.requirement, one.line) for one in read(STANDARD.replace("\n", end), encoding)] == [
        ("openai", "openai>=1.40", 5),
        ("tabulate", "Tabulate[widechars]<1.0,>=0.9", 6),
        ("tomli", 'tomli; python_version < "3.11"', 7),
    ]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"^1.2.3"', ["a>=1.2.3,<2"]),
        ('"^0.2.3"', ["a>=0.2.3,<0.3"]),
        ('"^0.0.3"', ["a>=0.0.3,<0.0.4"]),
        ('"^0.0"', ["a>=0.0,<0.1"]),
        ('"^2.0b1"', ["a>=2.0b1,<3"]),
        ('"~1.2.3"', ["a>=1.2.3,<1.3"]),
        ('"~1"', ["a>=1,<2"]),
        ('"~=1.2"', ["a~=1.2"]),
        ('"*"', ["a"]),
        ('"1.2.3"', ["a==1.2.3"]),
        ('"=1.2.3"', ["a==1.2.3"]),
        ('"1.x"', ["a==1.*"]),
        ('">= 1.2, < 1.5"', ["a>=1.2,<1.5"]),
        ('">=1.2 <1.5 !=1.3"', ["a>=1.2,<1.5,!=1.3"]),
        ('"^1.0 || ^2.0"', ["a>=2.0,<3"]),
        ('{version = "^1", extras = ["b", "c"], source = "mirror"}', ["a[b,c]>=1,<2"]),
        ('{version = "^1", optional = true}', []),
        ('{version = "*", platform = "win32"}', ['a; sys_platform == "win32"']),
        (
            '[{version = "1", python = "<3.9"}, {version = "2", python = ">=3.9.1"}]',
            ['a==1; python_version < "3.9"', 'a==2; python_full_version >= "3.9.1"'],
        ),
    ],
)
def test_poetrys_constraints_become_requirements(written, meant):
    wanted = read(
        f'[project]\nname = "a"\n[tool.poetry.dependencies]\npython = "^3.11"\na = {written}\n'
        '[tool.poetry.group.dev.dependencies]\npytest = "^8"\n'
    )
    assert [Requirement(one.requirement) for one in wanted] == [*map(Requirement, meant)]
    assert {one.line for one in wanted} <= {5}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[project\n", "pyproject.toml: not valid TOML"),
        ('[project]\ndependencies = "a"', "pyproject.toml: project.dependencies: "),
        (
            '[project]\ndependencies = ["a @ https://secret@git.example/a"]',
            "pyproject.toml:2: a URL or a path",
        ),
        ('[project]\ndependencies = ["--index-url=secret"]', "pyproject.toml:2: the option --index-url"),
        ('[project]\ndependencies = ["a"]\n[tool.uv.sources]\na = {path = "secret"}', "toml:2: a comes from"),
        ('[tool.poetry.dependencies]\na = {git = "https://secret@git.example"}', "toml:2: a comes from"),
        ('[tool.poetry.dependencies]\na = "^secret"', "pyproject.toml:2: the constraint on a"),
        ("[tool.poetry.dependencies]\na = 1.2", "pyproject.toml:2: the constraint on a"),
    ],
)
def test_what_the_index_cannot_give_is_refused_without_being_quoted(text, said):
    with pytest.raises(BadInputError) as raised:
        read(text)
    assert said in str(raised.value)
    assert "secret" not in str(raised.value)


def test_it_is_read_only_where_there_is_no_requirements_file():
    files = {"a/pyproject.toml": b"[tool.ruff]"}
    assert beside(files, ["a/b/c.py:f"]) == ["a/pyproject.toml"]
    assert read("[tool.ruff]") == []
    assert beside(files | {"requirements.txt": b""}, ["a/b/c.py:f"]) == ["requirements.txt"]


def test_the_files_that_setuptools_is_told_to_read_are_read():
    text = b'[project]\ndynamic = ["dependencies"]\n[tool.setuptools.dynamic]\ndependencies.file = "base.in"'
    assert beside({"pyproject.toml": text, "base.in": b""}, ["c.py:f"]) == ["base.in", "pyproject.toml"]
    with pytest.raises(BadInputError, match=r"'base\.in', which is missing"):
        beside({"pyproject.toml": text}, ["c.py:f"])
