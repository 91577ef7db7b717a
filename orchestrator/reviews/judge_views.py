"""What people's labels say of a judge, as reports show it."""

from orchestrator.shapes import Value


class Measured(Value):
    """With a 95% interval that takes the case as its unit."""

    value: float
    low: float
    high: float


class JudgeCheck(Value):
    """One model, with its settings, applying one pass condition of one test set."""

    test_set: str
    model: str
    condition: str | None
    """None for an entry that pools the conditions which only few cases have."""
    step: str | None = None
    conditions: int = 1
    conditions_checked: int
    checked: bool
    """False until someone has labelled one of its trials blind. No figure is given until then."""
    labels: int
    picked: int
    """The labels of trials that someone chose for the queue, so that they are no random sample."""
    agreement: Measured | None
    kappa: Measured | None
    false_passes: int
    false_pass_rate: Measured | None
    """Of what people failed, the share that the judge passed."""
    false_fails: int
    false_fail_rate: Measured | None
    """Of what people passed, the share that the judge failed."""
