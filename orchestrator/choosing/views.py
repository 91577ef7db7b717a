"""Per-step comparisons, as the API shows them. They hold totals only, so held-out cases stay unseen."""

from datetime import datetime
from typing import Literal

from orchestrator.choosing.spec import Holdout, Measure, Requirements
from orchestrator.jobs.views import JobStatus, Plan, Progress, StepModel, Waiting
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.shapes import Name, Usd, Value

ComparisonStatus = Literal["running", "finished", "cancelled", "stopped"]
Stage = Literal["baseline", "candidates", "confirmation"]
Conclusion = Literal["confirmed", "not_confirmed", "nothing_meets"]
Standing = Literal["meets", "probably_meets", "probably_misses", "misses", "unmeasured"]
"""`probably` means that the figure's interval includes the limit."""


class Candidate(Value):
    step: Name
    model: StepModel
    inherited_steps: int


class ComparisonPlan(Value):
    """A comparison with every name, default and price resolved."""

    baseline: Plan
    baseline_job_id: str | None
    """The job that ran before the comparison, if one is its baseline."""
    candidates: list[Candidate]
    """In the pipeline's order, without those that are the baseline's own."""
    requirements: Requirements
    confirmation_cases: int
    confirmation_trials: int
    confirmation_holdout: Holdout
    budget_usd: Usd
    labels: dict[str, str]
    notes: list[str]

    @property
    def total_trials(self) -> int:
        runs = len(self.candidates) + (self.baseline_job_id is None)
        return runs * self.baseline.cases * self.baseline.trials + self.confirmation_size

    @property
    def confirmation_size(self) -> int:
        return self.confirmation_cases * self.confirmation_trials


class Figure(Value):
    """With its 95% interval, in which the case is the unit."""

    value: float
    low: float
    high: float | None
    """None when there are too few cases to bound it."""


class RequirementCheck(Value):
    measure: Measure
    limit: float
    standing: Standing


class Assessment(Value):
    """The whole pipeline, with one choice of models."""

    figures: dict[Measure, Figure]
    """Those that could be measured."""
    cost_per_trial_usd: Usd | None
    """Inherited steps included, the customer and the judge not. None when it is unknown."""
    checks: list[RequirementCheck]
    standing: Standing

    @property
    def passes(self) -> bool:
        return self.standing in ("meets", "probably_meets")


class AgainstBaseline(Figure):
    """The candidate's accuracy less the baseline's, paired by case."""

    p_value: float
    """Adjusted for all of the comparison's candidates."""
    significant: bool


class StepOption(Value):
    label: str
    settings: ModelSettings
    is_baseline: bool
    job_id: str
    revision: int
    left_out: str | None = None
    """Why it has no figures."""
    pipeline: Assessment | None = None
    step_accuracy: Figure | None = None
    """Against what the cases expect of this step itself, if anything."""
    step_cost_per_trial_usd: Usd | None = None
    against_baseline: AgainstBaseline | None = None
    on_frontier: bool = False
    """No other option for the step is as cheap and more accurate, or as accurate and cheaper."""


class StepTable(Value):
    step: Name
    options: list[StepOption]
    """The baseline's first."""


class Combination(Value):
    models: dict[str, ModelSettings]
    """For each of the pipeline's steps that calls one."""
    predicted: Assessment
    """From the runs that it was picked by, which flatter it."""


class Findings(Value):
    steps: list[StepTable]
    recommended: Combination | None
    """The cheapest that is predicted to meet the requirements."""
    cheaper: Combination | None
    """The cheapest that misses them by too little to rule it out, if that costs less."""
    safer: Combination | None
    """The cheapest that clearly meets them, if the recommended one does not."""
    closest: Combination | None
    """When none is recommended."""
    confirmation: Assessment | None = None
    """The recommended one's figures in a fresh job. These are the ones to quote."""

    @property
    def left_out(self) -> list[tuple[str, StepOption]]:
        return [(table.step, option) for table in self.steps for option in table.options if option.left_out]


class ComparisonStop(Value):
    kind: str
    """A job's kind of stop, `incomplete`, or `refused` when a job could not be submitted."""
    cause: str


class ComparisonJob(Value):
    id: str
    stage: Stage
    title: str
    status: JobStatus
    progress: Progress
    waiting: Waiting | None = None
    cost_usd: Usd | None


class ComparisonSummary(Value):
    id: str
    status: ComparisonStatus
    stage: Stage
    conclusion: Conclusion | None
    complete: bool
    """It finished, and no candidate was left out."""
    summary: str
    stop: ComparisonStop | None
    plan: ComparisonPlan
    cost_usd: Usd
    created_by: str
    created_at: datetime
    finished_at: datetime | None

    @property
    def active(self) -> bool:
        return self.status == "running"


class StepComparison(ComparisonSummary):
    trials_total: int
    trials_ended: int
    jobs: list[ComparisonJob]
    findings: Findings | None
    """None until the candidates have run."""
    caveats: list[str]
    """Where the evidence is thin or missing."""


class LikelyCost(Value):
    baseline_usd: Usd
    candidates_usd: Usd
    confirmation_usd: Usd
    """Of the dearest combination."""
    total_usd: Usd
    from_trials: int


class ComparisonDryRun(Value):
    plan: ComparisonPlan
    jobs: int
    total_trials: int
    likely: LikelyCost | None
    """None when no earlier job ran this test set and pipeline. The worst case is the budget."""
    warnings: list[str]
