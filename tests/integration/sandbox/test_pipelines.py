import json
import textwrap
from decimal import Decimal

import pytest

from orchestrator.calls.messages import Attachment, Tool
from orchestrator.pipelines.reading import read_pipeline
from orchestrator.trials.record import StepRun
from tests.integration.sandbox.playing import play
from tests.integration.sandbox.poking import calls, environment, says
from workers.inside.wire import frame

FILES = {
    "detect.json": {"type": "object", "required": ["is_request"]},
    "form.json": {"type": "object", "properties": {"site": {"type": "object"}}},
}
DETECT = '{name: detect, prompt: "New? {{ input }}", schema: detect.json}'
EXTRACT = '{name: extract, when: steps.detect.is_request, prompt: "Fill: {{ input }}", schema: form.json}'
VERIFY = '{name: verify, code: "verify.py:check"}'
FORM = {"site": {"value": "Leeds", "quote": "to Leeds"}, "day": {"value": "Monday", "quote": "on Monday"}}
YES, NO, FILLED = says('{"is_request": true}'), says('{"is_request": false}'), says(json.dumps(FORM))
SCAN = Attachment(name="scan.png", media_type="image/png", hash="0", tokens=9, data=b"pixels")


@pytest.fixture
def run(backend):
    def running(written, replies, code="def check(output): return output", more="", bundle=None, **options):
        files = {name: json.dumps(schema).encode() for name, schema in FILES.items()}
        files["verify.py"] = textwrap.dedent(code).lstrip("\n").encode()
        files["pipeline.yaml"] = f"steps: [{', '.join(written)}]\n{more}".encode()
        pipeline = read_pipeline(files).pipeline
        options = {"case_input": "Send it to Leeds"} | options
        files = files if pipeline.has_code else {}
        return play(options.pop("on", backend), bundle, replies, pipeline=pipeline, files=files, **options)

    return running


def test_each_step_is_recorded_with_its_own_output_calls_time_and_cost(run):
    code = "def check(input, steps, output): return {'in': input, 'steps': list(steps), 'form': output}"
    fenced = says(f"Here it is:\n```json\n{json.dumps(FORM)}\n```")
    played = run([DETECT, EXTRACT, VERIFY], [YES, fenced], code, case_input="{{ 7 * 7 }} {% x")
    record = played.done
    assert played.callers == ["detect", "extract"]
    assert played.requests[1].messages[0].content == "Fill: {{ 7 * 7 }} {% x"
    assert record.output == {"in": "{{ 7 * 7 }} {% x", "steps": ["detect", "extract"], "form": FORM}
    assert (record.output_step, record.failure, record.steps) == ("verify", None, 2)
    cent = Decimal("0.01")
    assert [(each.calls, each.cost_usd) for each in record.runs] == [(1, cent), (1, cent), (0, 0)]
    assert sum(each.seconds for each in record.runs) == pytest.approx(record.seconds, abs=0.003)


def test_an_unknown_cost_is_never_nothing(run):
    assert [each.cost_usd for each in run([DETECT, VERIFY], [YES], cost=None).done.runs] == [None, 0]


def test_after_a_skipped_step_a_function_gets_none_and_checks_are_skipped(run):
    checks = "{name: last, checks: {required: [site]}, on_fail: reject}"
    code = "def check(steps, output): assert (steps['extract'], output) == (None, None)"
    record = run([DETECT, EXTRACT, VERIFY, checks], [NO], code).done
    assert [each.skipped for each in record.runs] == [False, True, False, True]
    assert (record.output, record.output_step, record.failure) == ({"is_request": False}, "detect", None)


def test_a_skipped_second_try_leaves_the_first_to_be_checked(run):
    repair = "{name: repair, when: not steps.extract.site, schema: form.json}"
    record = run([DETECT, EXTRACT, repair, VERIFY], [YES, FILLED]).done
    assert (record.runs[2].skipped, record.runs[3].output) == (True, FORM)


@pytest.mark.parametrize("returned", ["True", "False", "None", "{'pass': False, 'reason': 'odd'}"])
def test_a_verdict_does_not_take_the_place_of_the_form(run, returned):
    record = run([DETECT, EXTRACT, VERIFY], [YES, FILLED], f"def check(): return {returned}").done
    assert (record.output, record.output_step, record.failure) == (FORM, "extract", None)


def test_a_pipeline_can_name_its_output(run):
    record = run([DETECT, VERIFY], [YES], "def check(): return False", more="output: verify").done
    assert (record.output, record.output_step) == (False, "verify")


def test_a_reply_that_does_not_fit_its_schema_ends_the_trial_at_its_step(run):
    record = run([DETECT, EXTRACT, VERIFY], [YES, says('{"site": 3}')]).done
    assert (record.failure.category, record.failure.step) == ("invalid_output", "extract")
    assert "at /site" in record.failure.cause
    assert [each.skipped for each in record.runs] == [False, False, True]
    assert [each.name for each in record.completed_runs()] == ["detect"]


def test_checks_report_blank_or_reject(run):
    def checked(on_fail):
        step = f"{{name: verify, checks: {{quotes: true}}, on_fail: {on_fail}}}"
        record = run([DETECT, EXTRACT, step], [YES, FILLED]).done
        assert record.runs[2].problems == ("day quotes 'on Monday', which is not in the input",)
        return record.output, record.failure and (record.failure.category, record.failure.step)

    assert checked("report") == (FORM, None)
    assert checked("blank") == (FORM | {"day": {"value": None, "quote": None}}, None)
    assert checked("reject") == (None, ("rejected", "verify"))


def test_a_function_can_import_the_checks_and_reject(run):
    code = """
        from trialyard.checks import RejectedError, required
        def check(output):
            raise RejectedError(required(output, ["name"])[0]["message"])
    """
    failure = run([DETECT, VERIFY], [YES], code).done.failure
    assert (failure.category, failure.cause) == ("rejected", "name is required, and is blank")


CALL = frame(0, b'{"type": "call", "step": "extract", "kept": 0, "added": [{"role": "user"}], "tools": []}')
MISHAPS = {
    "raises": ("{}['a']", "verify.py:3: KeyError"),
    "exits": ("os._exit(0)", "exited"),
    "returns a set": ("return {1}", "not JSON"),
    "takes all the memory": ("return bytearray(10**9)", "memory"),
    "asks for another step's call": (f"os.write(4, {CALL!r})", "only an agent step"),
}


@pytest.mark.parametrize(("body", "cause"), MISHAPS.values(), ids=MISHAPS)
def test_what_the_pipelines_own_code_does_wrong_is_a_failure(run, tight_backend, body, cause):
    played = run([DETECT, VERIFY, EXTRACT], [YES], f"import os\ndef check():\n  {body}", on=tight_backend)
    failure = played.done.failure
    assert (failure.category, failure.step, played.callers) == ("crashed", "verify", ["detect"])
    assert cause in failure.cause


def test_a_function_that_never_returns_meets_the_time_cap(run):
    record = run([VERIFY], [], "import time\ndef check(): time.sleep(60)", seconds=1).done
    assert (record.failure.cap, record.failure.step, record.runs[0].seconds) == ("seconds", "verify", 1)


def test_a_missing_key_fails_the_step_that_names_it(run):
    failure = run([DETECT, "{name: b, when: steps.detect.is_new}"], [YES]).done.failure
    assert (failure.category, failure.step) == ("crashed", "b")
    assert "no 'is_new'; there are: is_request" in failure.cause


def test_jinja_is_brought_in_only_for_a_template_that_needs_it(run):
    assert run([DETECT, EXTRACT], [YES, FILLED]).bundles == [None]
    step = '{name: a, prompt: "{% for n in input.items %}{{ n }};{% endfor %}"}'
    played = run([step], [YES], case_input={"items": [{"é": True}, None]})
    assert played.requests[0].messages[0].content == '{"é": true};null;'


def test_code_beside_an_agent_runs_apart_from_the_environment(run):
    shop = environment("def add(state): state['count'] += 1", {"count": 0})
    turn = {"role": "tool", "name": "add", "arguments": {}, "result": "", "changes": [{"path": ["count"]}]}
    forged = frame(0, json.dumps({"type": "turn", "turn": turn}).encode())
    code = f"""
        import os
        def look(): return os.listdir("/bundle")
        def check(): os.write(4, {forged!r})
    """
    steps = [
        '{name: a, code: "verify.py:look"}',
        '{name: b, kind: agent, prompt: "Saw {{ steps.a }}"}',
        VERIFY,
    ]
    tools = (Tool(name="add", parameters={"type": "object"}),)
    played = run(steps, [calls(("add", {})), says("Done")], code, bundle=shop, tools=tools)
    assert played.requests[0].messages[0].content == 'Saw ["pipeline"]'
    assert played.bundles[1] is shop
    assert played.turns[0].text == "Send it to Leeds"
    assert [[change.value for change in use.changes] for use in played.uses] == [[1]]
    assert (played.done.failure.category, played.done.runs[1].calls) == ("crashed", 2)


def test_attachments_go_to_the_steps_that_read_the_case_even_with_no_input(run):
    steps = [
        "{name: a, system: Read.}",
        '{name: b, prompt: "Tidy {{ steps.a }}"}',
        '{name: c, prompt: "Check {{ steps.b }}{{ input }}"}',
        "{name: d, prompt: Describe the scan.}",
        "{name: e, prompt: Say hello., attachments: false}",
        "{name: f, kind: agent}",
    ]
    played = run(steps, [says("it")] * 6, case_input=None, attachments=(SCAN,))
    last = [request.messages[-1] for request in played.requests]
    assert [message.attachments for message in last] == [(SCAN,), (), (SCAN,), (SCAN,), (), (SCAN,)]
    assert (last[0].content, last[2].content) == ("", "Check it")


def test_inherited_steps_stand_as_given_and_count_towards_the_caps(run):
    given = StepRun(name="detect", output={"is_request": True}, seconds=50, cost_usd=Decimal(2), calls=1)
    played = run([DETECT, EXTRACT], [FILLED], inherited=[given])
    assert (played.callers, played.done.output, played.done.steps) == (["extract"], FORM, 2)
    assert played.done.runs[0] == given.model_copy(update={"inherited": True})
    for cap, limit in (("steps", 1), ("seconds", 50.05)):
        failure = run([DETECT, EXTRACT], [FILLED], inherited=[given], **{cap: limit}).done.failure
        assert (failure.cap, failure.step) == (cap, "extract")


def test_an_agent_step_cannot_be_inherited(run):
    with pytest.raises(ValueError, match="cannot inherit"):
        run(["{name: a, kind: agent}", DETECT], [], inherited=[StepRun(name="a")])
