"""A job's report, for a person to read."""

from collections.abc import Mapping

from orchestrator.jobs.views import Plan, TrialCounts
from orchestrator.numerals import cost, counted, percent, usd
from orchestrator.reports.meanings import MEANINGS
from orchestrator.reports.views import Estimate, FieldCounts, FormFigures, Report, Share, Spread, Summary
from orchestrator.scenarios.views import LevelCounts
from trialyard.cli.judge_text import print_judges
from trialyard.cli.terminal import duration, heading, pairs, say, shortened, table

_MAX_ROWS = 20
_ROUND_KS = (1, 2, 3, 4, 5, 10, 20, 50, 100, 200, 500)


def print_report(report: Report) -> None:
    _print_head(report)
    _print_rates(report)
    _print_actions(report)
    print_judges(report.judges)
    _print_causes(report)
    _print_follow_ups(report)
    _print_steps(report)
    _print_forms(report)
    _print_groups("Origin", report.origins, report.plan.trials)
    _print_groups("Tag", report.tags, report.plan.trials)
    _print_spending(report)
    _print_behaviour(report)


def outcomes(trials: TrialCounts) -> str:
    words = f"{trials.passed:,} passed, {trials.failed:,} failed, {counted(trials.error, 'error')}"
    if trials.skipped:
        words += f", {trials.skipped:,} skipped"
    if trials.ended < trials.total:
        words += f", {trials.total - trials.ended:,} to go"
    return words


def level_words(levels: LevelCounts) -> str:
    words = f"{levels.executable:,} executable, {levels.solvable:,} solvable, {levels.validated:,} validated"
    words += f", {levels.broken:,} broken" if levels.broken else ""
    return words + (f"; a review faults the test in {levels.disputed:,}" if levels.disputed else "")


def plan_rows(plan: Plan) -> list[tuple[str, str]]:
    rows = [("Test set", f"{plan.test_set}: {counted(plan.cases, 'case')} x {counted(plan.trials, 'trial')}")]
    if plan.pipeline:
        rows.append(("Pipeline", str(plan.pipeline)))
    if image := plan.image_digest or plan.image:
        rows.append(("Image", image))
    models = (f"{step}: {model.settings.model}" for step, model in plan.models.items())
    return [*rows, ("Models", "\n".join(models))]


def _print_head(report: Report) -> None:
    plan, trials = report.plan, report.trials
    if not report.complete:
        say(f"INCOMPLETE: {trials.graded:,} of {trials.total:,} trials graded. {_why(report)}", "bold red")
    revision = f", revision {report.revision}" if report.revision > 1 else ""
    say(f"Job {report.job_id} ({report.status}{revision})", "bold")
    rows = plan_rows(plan)
    if report.graded_against.hash != plan.test_set.hash:
        rows.append(("Graded against", str(report.graded_against)))
    pairs([*rows, ("Levels", level_words(report.levels)), ("Trials", outcomes(trials))])
    if report.notes:
        say()
    for note in report.notes:
        say(f"Note: {note}", "yellow")


def _why(report: Report) -> str:
    if report.status == "cancelled":
        return "The job was cancelled."
    if report.stop:
        return f"The job was stopped: {report.stop.cause}"
    if report.status == "finished":
        return f"A complete job needs {report.plan.min_graded * 100:g}%."
    return f"The job is still {report.status}."


def _print_rates(report: Report) -> None:
    trials = report.trials
    if not report.pass_hat_k:
        heading("No trial was graded, so there are no pass rates.")
        return
    heading(f"Pass rates ({trials.graded:,} of {trials.total:,} graded, {counted(trials.error, 'error')})")
    most = max(report.pass_hat_k)
    ks = [k for k in report.pass_hat_k if most <= 10 or k in (*_ROUND_KS, most)]
    table(
        (">k", ">pass^k", ">95% interval", ">pass@k", ">95% interval", ">cases"),
        (
            (str(k), *_rate(report.pass_hat_k[k]), *_rate(report.pass_at_k[k]), _cases(report.pass_hat_k[k]))
            for k in ks
        ),
    )
    say("  pass^k: all of k trials of a case pass. pass@k: at least one does.", "dim")
    cases = report.cases
    ungraded = f", {cases.ungraded:,} not graded" if cases.ungraded else ""
    passing = f"{cases.always:,} always, {cases.sometimes:,} sometimes, {cases.never:,} never"
    say(f"  Cases that pass: {passing}{ungraded}")


def _print_actions(report: Report) -> None:
    if actions := report.actions:
        heading("Required actions (no grade depends on this share)")
        parties = {f"the {party}'s": share for party, share in actions.by.items()}
        rows = [
            (whose, f"{share.done:,} of {share.required:,}", *_rate(share), f"{share.cases:,}")
            for whose, share in ({"all": actions, **parties} if len(parties) > 1 else parties).items()
        ]
        table(("", ">done", ">mean of cases", ">95% interval", ">cases"), rows)


def _rate(estimate: Estimate | Share) -> tuple[str, str]:
    return percent(estimate.value), f"{percent(estimate.low)} to {percent(estimate.high)}"


def _cases(estimate: Estimate) -> str:
    total = estimate.cases + estimate.left_out
    return f"{estimate.cases:,} of {total:,}" if estimate.left_out else f"{total:,}"


def _print_causes(report: Report) -> None:
    if report.failures:
        heading("Failures")
        caps = ", ".join(f"{cap} ({counted(count, 'trial')})" for cap, count in report.caps_hit.items())
        meanings = MEANINGS | {"capped": f"hit a cap: {caps}"}
        rows = [(f"{count:,}", name, meanings.get(name, "")) for name, count in report.failures.items()]
        table((">", "", ""), rows, header=False)
    if report.errors:
        heading("Errors (not graded, and left out of the rates)")
        causes = report.error_causes
        rows = [(f"{n:,}", name, shortened(causes.get(name, ""), 300)) for name, n in report.errors.items()]
        table((">", "=", ""), rows, header=False)
    if report.broken_cases:
        heading("Broken cases")
        pairs((case.case_id, shortened(case.cause, 300)) for case in report.broken_cases[:_MAX_ROWS])
        _print_rest(len(report.broken_cases))


def _print_follow_ups(report: Report) -> None:
    if extra := report.follow_ups:
        heading(f"Follow-up trials of the cases that vary ({usd(extra.cost_usd)}; in no rate above)")
        rows = [
            (case_id, f"{case.trials.passed:,} of {case.trials.graded:,}", _brief_rate(case.rate))
            for case_id, case in extra.cases.items()
        ]
        table(("case", ">passed", ">rate (95% interval)"), rows[:_MAX_ROWS])
        _print_rest(len(rows))


def _print_steps(report: Report) -> None:
    steps = {name: step for name, step in report.steps.items() if step.ran or step.skipped}
    if len(steps) < 2:
        return
    heading("Steps")
    rows = [
        (
            name,
            f"{step.ran:,}",
            f"{step.skipped:,}",
            _brief_rate(step.accuracy),
            f"{step.first_wrong:,}",
            duration(step.seconds.p50) if step.seconds else "-",
            duration(step.seconds.p95) if step.seconds else "-",
        )
        for name, step in steps.items()
    ]
    table(("step", ">ran", ">skipped", ">right (95% interval)", ">first wrong", ">p50", ">p95"), rows)


def _print_forms(report: Report) -> None:
    _print_form("Fields", report)
    for name, step in report.steps.items():
        _print_form(f"Fields of step {name}", step)


def _print_form(title: str, form: FormFigures) -> None:
    if form.fields == FieldCounts() and not form.by_field:
        return
    heading(f"{title}: {form.fields.invented:,} invented, {form.fields.guessed:,} guessed")
    # The worst come first, so that cutting the table short hides no invention behind a sound field.
    worst = sorted(
        form.by_field.items(),
        key=lambda item: (-item[1].invented, -item[1].guessed, -item[1].wrong - item[1].missing),
    )
    rows = [(name, *_verdict_cells(counts)) for name, counts in worst[:_MAX_ROWS]]
    total = [("(all)", *_verdict_cells(form.fields))] if len(rows) != 1 else []
    table(("field", *(f">{verdict}" for verdict in FieldCounts.model_fields)), rows + total)
    _print_rest(len(worst))
    _print_labels(form)
    if quotes := form.quotes:
        say()
        say(f"  Quotes: {quotes.found:,} of {quotes.checked:,} are in the input, {_brief_rate(quotes.score)}")
        say(f"  {quotes.caveat}", "dim")
    if form.unasked:
        say()
        names = [f"{name} ({trials:,})" for name, trials in form.unasked.items()]
        say(f"  Filled but not asked for: {', '.join(names[:_MAX_ROWS])}")
        _print_rest(len(names))


def _verdict_cells(counts: FieldCounts) -> list[str]:
    return [f"{getattr(counts, verdict):,}" for verdict in FieldCounts.model_fields]


def _print_labels(form: FormFigures) -> None:
    rows = [
        (f"{name} = {label}", *map(_brief_rate, (scores.precision, scores.recall, scores.f1)))
        for name, figures in form.by_field.items()
        for label, scores in figures.labels.items()
    ]
    if rows:
        say()
        table(("choice", ">precision", ">recall", ">F1"), rows[:_MAX_ROWS])
        _print_rest(len(rows))


def _print_groups(title: str, groups: Mapping[str, Summary], k: int) -> None:
    if not groups:
        return
    heading(f"By {title.lower()}")
    ks = sorted({1, k})
    columns = (title.lower(), ">graded", ">errors", *(f">pass^{k} (95% interval)" for k in ks))
    rows = [
        (
            name,
            f"{group.trials.graded:,} of {group.trials.total:,}",
            f"{group.trials.error:,}",
            *(_brief_rate(group.pass_hat_k.get(k)) for k in ks),
        )
        for name, group in groups.items()
    ]
    table(columns, rows[:_MAX_ROWS])
    _print_rest(len(rows))


def _brief_rate(estimate: Estimate | Share | None) -> str:
    if estimate is None:
        return "-"
    return f"{percent(estimate.value)} ({estimate.low:.0%} to {estimate.high:.0%})"


def _print_rest(rows: int) -> None:
    if rows > _MAX_ROWS:
        say(f"  and {rows - _MAX_ROWS:,} more, which --json lists", "dim")


def _print_spending(report: Report) -> None:
    words = f"Cost: {cost(report.cost_usd, report.likely_cost_usd)}"
    if report.cost_usd and report.cost_per_passed_usd is not None:
        words += f", {cost(report.cost_per_passed_usd, report.likely_cost_per_passed_usd)} per passed trial"
    if report.follow_ups:
        words += f" (the total alone includes {usd(report.follow_ups.cost_usd)} of follow-ups)"
    heading(words)
    calling = {name: step for name, step in report.steps.items() if step.model}
    if not calling:
        return
    rows = [
        (
            name,
            f"{step.calls:,}",
            f"{step.faults:,}",
            f"{step.tokens.input + step.tokens.cache_read + step.tokens.cache_write:,}",
            f"{step.tokens.output:,}",
            usd(step.cost_usd if step.likely_cost_usd is None else step.likely_cost_usd),
            duration(step.latency_ms.p50 / 1000) if step.latency_ms else "-",
            duration(step.latency_ms.p95 / 1000) if step.latency_ms else "-",
        )
        for name, step in calling.items()
    ]
    is_bound = any(step.likely_cost_usd not in (None, step.cost_usd) for step in calling.values())
    spent = ">likely cost" if is_bound else ">cost"
    table(("=step", ">calls", ">faults", ">tokens in", ">out", spent, ">p50", ">p95"), rows, whole=True)


def _print_behaviour(report: Report) -> None:
    rows = []
    if (handoffs := report.handoffs) and report.trials.graded:
        words = f"{handoffs.needed:,} needed, {handoffs.needless:,} needless, {handoffs.missed:,} missed"
        rows.append(("Hand-offs", words))
    if talk := report.conversation:
        words = (
            f"{talk.customer_messages.mean:.1f} customer and {talk.agent_messages.mean:.1f} agent messages"
        )
        rows.append(("Mean length", f"{words}, {talk.tool_calls.mean:.1f} tool calls"))
    if report.seconds:
        rows.append(("Trial time", _times(report.seconds)))
    if report.passed_by_doing_nothing is not None:
        words = f"passes {report.passed_by_doing_nothing:,} of {counted(report.plan.cases, 'case')}"
        rows.append(("Doing nothing", words))
    if unseen := report.undetected:
        words = f"{percent(unseen.per_trial)} of trials, or {percent(unseen.per_case)} of cases"
        rows.append(("Could miss", f"a failure in under {words}"))
    if rows:
        heading("Also")
        pairs(rows)


def _times(seconds: Spread) -> str:
    return f"p50 {duration(seconds.p50)}, p95 {duration(seconds.p95)}, longest {duration(seconds.max)}"
