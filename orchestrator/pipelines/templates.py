"""What can be known of a Jinja template without running it.

It is only ever parsed here. Compiling works out constants such as `9 ** 9 ** 9`, and so does `jinja2.meta`.
"""

from collections.abc import Callable, Iterator, Sequence

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.parser import Parser

from orchestrator.errors import BadInputError, choices

NAMES = frozenset({"input", "steps", "output"})
MAX_LENGTH = 500_000

_JINJA = Environment()
_BUILT_IN = {*_JINJA.globals, "loop", "caller", "varargs", "kwargs"}
_OTHER_FILES = (nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)


def names_in_template(text: str, earlier: Sequence[str], steps: Sequence[str], file: str | None) -> set[str]:
    """Which of NAMES it uses. Raises BadInputError."""
    return _examine(_JINJA.parse, text, earlier, steps, file)


def names_in_condition(text: str, earlier: Sequence[str], steps: Sequence[str]) -> set[str]:
    if text.lstrip().startswith("{{"):
        raise BadInputError.at("write the condition without braces, as in steps.detect.is_request")
    return _examine(_parse_expression, text, earlier, steps, None)


def not_earlier(name: str, earlier: Sequence[str], steps: Sequence[str]) -> str:
    if name in steps:
        return f"the step {name!r} has not run by then"
    if whole := next((step for step in earlier if step.startswith((f"{name}-", f"{name}."))), None):
        return f'there is no step {name!r}; write steps["{whole}"]'
    return f"there is no step {name!r}; {choices(name, earlier)}"


def _parse_expression(text: str) -> nodes.Node:
    parser = Parser(_JINJA, text, state="variable")
    expression = parser.parse_expression()
    if not parser.stream.eos:
        parser.fail(f"unexpected {parser.stream.current.value!r} after the condition")
    return nodes.Output([expression])


def _examine(
    parse: Callable[[str], nodes.Node],
    text: str,
    earlier: Sequence[str],
    steps: Sequence[str],
    file: str | None,
) -> set[str]:
    if len(text) > MAX_LENGTH:
        raise BadInputError.at(f"a template has at most {MAX_LENGTH:,} characters", file=file)
    try:
        tree = parse(text)
        flaws = sorted(_flaws(tree, earlier, steps))
        used = {name.name for name in tree.find_all(nodes.Name)}
    except TemplateSyntaxError as error:
        flaws = [(error.lineno, f"not valid Jinja: {str(error.message)[:300]}")]
    except (RecursionError, ValueError, SyntaxError):
        flaws = [(1, "not usable Jinja: it is nested too deeply, or has a number that cannot be read")]
    if flaws:
        raise BadInputError.at(flaws[0][1], file=file, line=flaws[0][0])
    return used & NAMES


def _flaws(tree: nodes.Node, earlier: Sequence[str], steps: Sequence[str]) -> Iterator[tuple[int, str]]:
    names = list(tree.find_all(nodes.Name))
    own = {name.name for name in names if name.ctx != "load"}
    own |= {macro.name for macro in tree.find_all(nodes.Macro)}
    known = own | NAMES | _BUILT_IN
    if name := next((name for name in names if name.name not in known), None):
        hint = (
            f"write steps.{name.name}" if name.name in earlier else "a template has input, steps and output"
        )
        yield name.lineno, f"{name.name!r} is not defined; {hint}"
    for node in tree.find_all(_OTHER_FILES):
        yield node.lineno, "a template cannot bring in another file"
    for word, kind, offered in (("filter", nodes.Filter, _JINJA.filters), ("test", nodes.Test, _JINJA.tests)):
        for use in tree.find_all(kind):
            if use.name not in offered:
                yield use.lineno, f"there is no {word} {use.name!r}"
    if "steps" not in own:
        for line, step in _steps_named(tree):
            if step not in earlier:
                yield line, not_earlier(step, earlier, steps)
                return


def _steps_named(tree: nodes.Node) -> Iterator[tuple[int, str]]:
    methods = {id(call.node) for call in tree.find_all(nodes.Call)}
    for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
        match node:
            case nodes.Getattr(node=nodes.Name(name="steps"), attr=step) if id(node) not in methods:
                yield node.lineno, step
            case nodes.Getitem(node=nodes.Name(name="steps"), arg=nodes.Const(value=value)):
                yield node.lineno, str(value)
