import json

import pytest

from orchestrator.errors import BadInputError
from orchestrator.pipelines.reading import read_pipeline
from orchestrator.pipelines.steps import Step

SCHEMA = {"properties": {"b": {"$ref": "#/$defs/word"}, "a": True}, "$defs": {"word": {"type": "string"}}}
FILES = {
    "pipeline.yaml": b"name: intake\nsteps:\n- name: extract\n  system_file: ./a.md\n  schema: form.json\n",
    "a.md": "Be brief.\r\n".encode("utf-8-sig"),
    "form.json": json.dumps(SCHEMA).encode(),
}


def refusal(files):
    with pytest.raises(BadInputError) as caught:
        read_pipeline(files)
    return str(caught.value)


def test_named_files_are_read_in_and_a_schema_keeps_its_order():
    content = read_pipeline(FILES)
    assert content.name == "intake"
    assert content.pipeline.steps == (Step(name="extract", system="Be brief.\n", output_schema=SCHEMA),)
    assert list(content.pipeline.steps[0].output_schema["properties"]) == ["b", "a"]


def test_the_hash_follows_the_content_and_not_the_layout_or_the_file_s_name():
    plain = read_pipeline({"pipeline.yaml": b"steps: [{name: a}]"})
    assert plain.hash == "1:a337fd77de87465d300e99eb0049e840a0411fcf50a55b5a005544bdd32d6429"
    assert read_pipeline({"mine.yml": b"# Mine\nsteps:\n- kind: prompt\n  name: a\n"}).hash == plain.hash
    assert read_pipeline({"pipeline.yaml": b"steps: [{name: a, kind: agent}]"}).hash != plain.hash
    assert read_pipeline(FILES | {"a.md": b"Be long."}).hash != read_pipeline(FILES).hash


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{name: customer}", "2: steps.0.name: the step name 'customer' is reserved"),
        ("{name: a, colour: red}", "2: steps.0.colour: unknown key"),
        ("{name: a, system: b, system_file: a.md}", "2: steps.0: give `system` or `system_file`"),
        ("{name: a, kind: agent, schema: form.json}", "2: steps.0: a step of kind agent takes no `schema`"),
        ("{name: a, system_file: ../a.md}", "2: steps.0.system_file: '../a.md' is not among"),
        ("{name: a, prompt: '{{ steps.b }}'}\n- {name: b}", "2: steps.0.prompt: the step 'b' has not run"),
        ("{name: ask}\n- {name: b, when: steps.asc.x}", "3: steps.1.when: there is no step 'asc'; did you"),
        ("{name: a}\n- {name: b, when: a.x}", "3: steps.1.when: 'a' is not defined; write steps.a"),
        ("{name: a, when: '{{ input }}'}", "2: steps.0.when: write the condition without braces"),
        ("{name: a, when: input input}", "2: steps.0.when: not valid Jinja"),
        ("{name: a, when: ''}", "2: steps.0.when: not valid Jinja"),
        ("{name: a, system: '{{ input | shout }}'}", "2: steps.0.system: there is no filter 'shout'"),
        ("{name: a, prompt: '{% include input %}'}", "2: steps.0.prompt: a template cannot bring in"),
        ("{name: a, prompt: ' '}", "2: steps.0.prompt: is empty"),
        ("{name: a, code: verify.py}", "2: steps.0.code: must name a file and a function"),
        ("{name: a, code: 'v.py:check'}", "2: steps.0.code: there is no file 'v.py'"),
        ("{name: a, code: 'v.py:f', prompt: b}", "2: steps.0: a step of kind code takes no `prompt`"),
        ("{name: a, checks: {quotes: true}}", "2: steps.0.checks: there is no earlier step"),
        ("{name: a}\noutput: b", "3: output: there is no step 'b'"),
        ("{name: a}\n- {name: a}", "3: steps.1.name: an earlier step is named 'a' too"),
    ],
)
def test_a_bad_step_is_refused_by_line_and_field(step, message):
    files = FILES | {"pipeline.yaml": f"steps:\n- {step}".encode()}
    assert refusal(files).startswith(f"pipeline.yaml:{message}")


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ([], "a schema must be a JSON object"),
        ({"properties": {"a": {"type": "text"}}}, "properties.a.type: not valid JSON Schema"),
        ({"pattern": "("}, "pattern: not valid JSON Schema"),
        ({"pattern": "a{99999999999}"}, "not a usable JSON Schema"),
        ({"$schema": []}, "$schema: must be text"),
        ({"items": {"$ref": "#/$defs/none"}}, "does not lead to a part of this file"),
        ({"items": {"$ref": "other.json"}}, "does not lead to a part of this file"),
    ],
)
def test_an_unusable_schema_is_refused(schema, message):
    refused = refusal(FILES | {"form.json": json.dumps(schema).encode()})
    assert refused.startswith("form.json:")
    assert message in refused


@pytest.mark.parametrize("paths", [["a.md"], ["a.yaml", "b.yaml"]])
def test_the_pipeline_s_file_is_never_guessed(paths):
    assert "pipeline.yaml" in refusal(dict.fromkeys(paths, b"steps: [{name: a}]"))


@pytest.mark.parametrize("fault", ["{{ input", "{{ imput }}", "{{ steps['later'] }}", "{% endif %}"])
def test_a_fault_in_a_template_file_is_refused_by_its_own_line(fault):
    assert refusal(FILES | {"a.md": f"One\r\nTwo\r\n{fault}".encode()}).startswith("a.md:3: ")


def test_a_template_is_never_worked_out_at_push():
    text = "{% set n = 9 ** 9 ** 9 ** 9 %}{% for k, v in steps.items() %}{{ n ~ k ~ loop.index }}{% endfor %}"
    assert read_pipeline(FILES | {"a.md": text.encode()}).pipeline.steps[0].system == text


def test_only_steps_that_call_a_model_need_one_and_an_agent_ends_what_can_be_inherited():
    steps = "{name: a}, {name: b, checks: {required: [x]}}, {name: c, kind: agent}, {name: d}"
    pipeline = read_pipeline({"pipeline.yaml": f"steps: [{steps}]".encode()}).pipeline
    assert (pipeline.model_steps, pipeline.inheritable_steps()) == (["a", "c", "d"], ["a", "b"])
    assert pipeline.most_calls(30) == 30
    assert pipeline.model_copy(update={"steps": pipeline.steps[:2]}).most_calls(30) == 1
