"""The command line's contract. It may grow; to pin what is new: python -m tests.unit.test_cli_options"""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import typer

from trialyard.cli.app import app

PINNED = Path(__file__).with_name("cli_options.json")


def commands(command=None, name="trialyard"):
    """Each command's parameters, under every spelling of an option and the position of an argument."""
    command = command or typer.main.get_command(app)
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    options = [one for one in command.params if one.param_type_name == "option"]
    own = {f"argument {number}": _described(one) for number, one in enumerate(arguments, start=1)}
    own |= {spelling: _described(one) for one in options for spelling in (*one.opts, *one.secondary_opts)}
    found = {name: own}
    for word, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{name} {word}")
    return found


def _described(parameter):
    kind = parameter.type_descriptor.annotation
    choices = get_args(kind) if get_origin(kind) is Literal else None
    described = {
        "type": "choice" if choices else kind.__name__,
        "required": parameter.required,
        "repeats": parameter.multiple or parameter.nargs == -1,
        "default": parameter.default,
        "choices": choices,
        "min": parameter.min,
        "max": parameter.max,
        "variable": parameter.envvar,
    }
    given = {key: value for key, value in described.items() if value is not None and value is not False}
    return json.loads(json.dumps(given, default=str))


def breaks(pinned, now):
    """The ways in which a command line that worked would fail, or mean something else."""
    for command, then in pinned.items():
        if command not in now:
            yield f"{command} is gone"
            continue
        for name in then.keys() | now[command].keys():
            before, after = then.get(name), now[command].get(name)
            if after is None:
                yield f"{command} {name} is gone"
            elif before is None:
                if after.get("required"):
                    yield f"{command} {name} is new, and required"
            elif not _takes_all(after, before):
                yield f"{command} {name} was {before}, and is {after}"


def _takes_all(after, before):
    if "choices" in before and set(before["choices"]) <= set(after.get("choices", ())):
        after = after | {"choices": before["choices"]}
    return after == before


def test_no_pinned_command_or_option_is_gone_or_changed():
    pinned = json.loads(PINNED.read_text())
    assert pinned["trialyard serve"]["--port"]["default"] == 8400
    assert list(breaks(pinned, commands())) == []


KIND = {"type": "choice", "choices": ["a", "b"], "default": "a"}


@pytest.mark.parametrize(
    ("now", "is_broken"),
    [
        ({"go": {"--kind": KIND, "--new": {"type": "bool"}}, "stop": {}}, False),
        ({"go": {"--kind": KIND | {"choices": ["a", "b", "c"]}}}, False),
        ({"go": {"--kind": KIND | {"choices": ["a"]}}}, True),
        ({"go": {"--kind": KIND | {"default": "b"}}}, True),
        ({"go": {"--kind": KIND, "--new": {"type": "str", "required": True}}}, True),
        ({"go": {"--sort": KIND}}, True),
        ({"start": {"--kind": KIND}}, True),
    ],
)
def test_adding_is_free_and_anything_else_is_a_break(now, is_broken):
    assert bool(list(breaks({"go": {"--kind": KIND}}, now))) == is_broken


if __name__ == "__main__":
    blocks = (
        f" {json.dumps(command)}: {{"
        + ",".join(f"\n  {json.dumps(name)}: {json.dumps(how)}" for name, how in sorted(own.items()))
        + "\n }"
        for command, own in sorted(commands().items())
    )
    PINNED.write_text("{\n" + ",\n".join(blocks) + "\n}\n")
