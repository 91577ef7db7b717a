"""The share of their required actions that trials carried out, with the case as the unit."""

from collections.abc import Sequence

from orchestrator.reports.facts import CaseFacts
from orchestrator.reports.views import Actions, ActionShare
from orchestrator.statistics.intervals import mean_interval
from orchestrator.statistics.passes import Tally
from orchestrator.testsets.cases import Party

_PARTIES: tuple[Party, ...] = ("agent", "customer")


def action_figures(cases: Sequence[CaseFacts]) -> Actions | None:
    whole = _share(cases, None)
    if whole is None:
        return None
    return Actions(**dict(whole), by={party: share for party in _PARTIES if (share := _share(cases, party))})


def _share(cases: Sequence[CaseFacts], party: Party | None) -> ActionShare | None:
    tallies = [tally for case in cases if (tally := _tally(case, party)).graded]
    if not tallies:
        return None
    shares = [tally.passed / tally.graded for tally in tallies]
    low, high = mean_interval(len(shares), sum(shares), sum(share**2 for share in shares))
    return ActionShare(
        value=round(sum(shares) / len(shares), 12),
        low=low,
        high=high,
        cases=len(shares),
        done=sum(tally.passed for tally in tallies),
        required=sum(tally.graded for tally in tallies),
    )


def _tally(case: CaseFacts, party: Party | None) -> Tally:
    """Counts actions, where a tally otherwise counts trials."""
    done = required = 0
    for trial in case.trials:
        for by, count in trial.actions.items() if trial.actions and trial.is_graded else ():
            if party in (None, by):
                done, required = done + count[0], required + count[1]
    return Tally(graded=required, passed=done)
