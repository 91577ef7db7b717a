"""The scheduler's duties for metrics, retention and the lifecycle of models."""

from orchestrator.lifecycle.alerting import review_models
from orchestrator.metrics import counting
from orchestrator.retention.dropping import drop_due
from workers.duties import Duty


def duties() -> list[Duty]:
    return [
        Duty("count calls", counting.count_all_calls, 2),
        Duty("count jobs", counting.count_all_jobs),
        Duty("review models", review_models, 5),
        Duty("drop transcripts", drop_due, 30),
    ]
