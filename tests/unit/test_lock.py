import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).resolve().parents[2]


def pins():
    lines = (CHECKOUT / "requirements.lock").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def test_the_lock_holds_only_exact_versions():
    assert pins()
    for pin in pins():
        assert pin.url is None
        assert [each.operator for each in pin.specifier] == ["=="], pin


def test_the_lock_satisfies_pyproject():
    document = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project = document["project"]
    lines = document["build-system"]["requires"] + project["dependencies"]
    for wanted in map(Requirement, lines + project["optional-dependencies"]["dev"]):
        versions = [
            each.version
            for pin in pins()
            if canonicalize_name(pin.name) == canonicalize_name(wanted.name)
            for each in pin.specifier
        ]
        assert versions, f"{wanted} is not in requirements.lock; run scripts/lock"
        assert all(map(wanted.specifier.contains, versions)), f"{wanted} is at {versions}; run scripts/lock"
