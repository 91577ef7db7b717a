"""Fields and steps, as the terminal shows them."""

from types import SimpleNamespace

from orchestrator.grading.fields.marks import FieldMark
from orchestrator.grading.grade import Difference, GraderMark, StepMark
from orchestrator.reports.facts import CaseFacts, FieldFacts, TrialFacts
from orchestrator.reports.summary import breakdown
from orchestrator.scenarios.views import LevelCounts
from orchestrator.testsets.cases import Case
from orchestrator.trials.record import Record, StepRun
from orchestrator.trials.views import RevisionGrade, TrialDetail
from trialyard.cli.report_text import print_report
from trialyard.cli.trial_text import print_trial


def printed(capsys):
    return " ".join(capsys.readouterr().out.split())


def report_of(*marks):
    steps = {"extract": (False, 1.5), "verify": (None, None)}
    trial = TrialFacts("failed", "bad_quote", failed_step="extract", steps=steps, fields=marks)
    version = SimpleNamespace(hash="h")
    return SimpleNamespace(
        **dict(breakdown([CaseFacts([], "real", None, [trial])], 1)),
        job_id="j1",
        revision=1,
        status="finished",
        complete=True,
        plan=SimpleNamespace(
            test_set=version, cases=1, trials=1, pipeline=None, image=None, image_digest=None, models={}
        ),
        graded_against=version,
        tags={},
        follow_ups=None,
        judges=[],
        levels=LevelCounts(),
        broken_cases=[],
        notes=[],
    )


def test_a_report_shows_inventions_and_guesses_even_when_there_are_none(capsys):
    print_report(
        report_of(FieldFacts(None, "urgent", "right", False, "true", "true"), FieldFacts(None, "mood", None))
    )
    text = printed(capsys)
    assert "Fields: 0 invented, 0 guessed" in text
    assert "urgent = true 100.0%" in text
    assert "Quotes: 0 of 1 are in the input" in text
    assert "A quote proves only that the words were in the input" in text
    assert "not asked for: mood (1)" in text
    assert "verify 0 1 - 0" in text


def test_an_invention_is_listed_however_many_fields_there_are(capsys):
    sound = [FieldFacts(None, f"f{number}", "right") for number in range(30)]
    print_report(report_of(*sound, FieldFacts(None, "total", "invented")))
    assert "total 0 0 0 0 1" in printed(capsys)


def test_a_trial_shows_its_fields_graders_and_steps(capsys):
    grade = RevisionGrade(
        revision=1,
        status="failed",
        differences=[Difference(path="site", actual="York")],
        steps={"extract": StepMark(passed=False, seconds=1.5)},
        fields=[
            FieldMark(field="site", verdict="invented", actual="York", quote="to York", quote_found=False)
        ],
        graders=[GraderMark(type="similarity", passed=True, score=0.91)],
    )
    runs = [
        StepRun(name="extract", output="\x1b[2J", seconds=1.5, cost_usd="0.02"),
        StepRun(name="verify", skipped=True),
    ]
    trial = TrialDetail(
        id=1,
        job_id="j1",
        case_id="a",
        index=0,
        status="failed",
        category="invented_value",
        cause=None,
        failed_step="extract",
        attempts=1,
        cost_usd="0.02",
        seconds=1.5,
        case=Case(id="a", input="Hello", expected={"fields": {"site": None}}),
        level="executable",
        record=Record(runs=runs),
        grades=[grade],
        calls=[],
    )
    print_trial(trial)
    text = printed(capsys)
    assert "Failed step extract" in text
    assert 'site invented (blank) "York" not found site: the input does not say "to York"' in text
    assert "similarity passed 0.91" in text
    assert r'extract failed 1.5 s $0.02 "\u001b[2J" verify not graded - - (skipped)' in text
    assert "Differences" not in text
