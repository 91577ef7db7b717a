import itertools

import pytest

from workers.inside import full_templates
from workers.inside.templates import TemplateError, fill, holds, plain_parts, plain_path

NAMES = {
    "input": "{{ steps }} <é>",
    "steps": {"a": {"items": [1, {"z": None, "b": 1.0}], "_x": False, "real": 2, "if": ""}, "b": None},
    "output": 7,
}
KEYS = ["a", "b", "items", "keys", "_x", "real", "if", "upper", "__class__"]
PATHS = [
    ".".join([name, *keys]) for name in NAMES for n in range(3) for keys in itertools.product(KEYS, repeat=n)
]


def outcome(work, text):
    try:
        return work(text, NAMES)
    except TemplateError:
        return TemplateError


def test_plain_lookups_give_what_jinja_gives():
    for path in PATHS:
        template = f"{{ }}}} {{{{{path}}}}}}}\u2028 {{{{\n{path} }}}}\n"
        assert None not in (plain_parts(template), plain_path(path))
        assert outcome(fill, template) == outcome(full_templates.fill, template), path
        assert outcome(holds, path) == outcome(holds, f"({path})"), path


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ input }}", "{{ steps }} <é>"),
        ("{{ steps.a.items }}", '[1, {"z": null, "b": 1.0}]'),
        ("{{ steps.b.site.value }}", "null"),
        ("{{ input | tojson }}", '"{{ steps }} <é>"'),
        ("{{ steps.a.nothing | default('none') }}", "none"),
        ("{{ steps.keys() }}{{ 'x' if false }}", '["a", "b"]'),
        ("{% for name, _ in steps.items() %}{{ name }}{% endfor %}\n", "ab\n"),
        ("{{ steps.a.nothing }}", TemplateError),
        ("{% if steps.a.nothing %}{% endif %}", TemplateError),
        ("{{ (input.__class__) }}", TemplateError),
        ("{{ steps.clear() }}", TemplateError),
    ],
)
def test_what_a_template_gives(template, text):
    assert outcome(fill, template) == text
