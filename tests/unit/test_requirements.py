import pytest

from orchestrator.dependencies.reading import beside, read_requirements
from orchestrator.errors import BadInputError

HASH = "a" * 64


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_compiled_file_is_read_with_its_lines_and_hashes(encoding, end):
    lines = [
        "# made by a tool",
        "",
        "My_Pkg[fast]==1.0 \\",
        f"    --hash=sha256:{HASH}",
        "    # via x",
        "b>=2  # why",
    ]
    wanted = read_requirements("requirements.txt", end.join(lines).encode(encoding))
    assert [(one.name, one.requirement, one.sha256, one.line) for one in wanted] == [
        ("my-pkg", "My_Pkg[fast]==1.0", (HASH,), 3),
        ("b", "b>=2", (), 6),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "--index-url https://me:secret@index.example/simple",
        "-ihttps://me:secret@index.example/simple",
        "a --no-binary=:all:",
        "a --config-settings=secret=1",
        "-e .",
        "-r secret.txt",
        ".",
        "../secret",
        "secret.tar.gz",
        "secret-1.0-py3-none-any.whl[x]",
        "a @ https://me:secret@index.example/a.whl",
        "git+https://secret@index.example/a.git",
        "a===../secret",
        "a==${secret}",
        "a; os_name == 'secret\0'",
        "secret secret",
    ],
)
def test_anything_but_a_name_and_versions_is_refused_by_line_without_being_quoted(line):
    with pytest.raises(BadInputError, match=r"^requirements\.txt:2: ") as raised:
        read_requirements("requirements.txt", f"fine\n{line}\n".encode())
    assert "secret" not in str(raised.value)


def test_code_takes_the_nearest_file_above_it():
    files = dict.fromkeys(["requirements.txt", "a/requirements.txt", "other/requirements.txt"], b"")
    assert beside(files, ["a/b/c.py:f"]) == ["a/requirements.txt"]
    assert beside(files, ["b/c.py:f", "a/c.py:f"]) == ["a/requirements.txt", "requirements.txt"]
