"""The commands for candidate cases, the review queue and its labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.documents import read_json, read_json_lines, read_yaml
from orchestrator.errors import BadInputError, Problem, validated
from orchestrator.numerals import counted
from orchestrator.reviews.spec import (
    MAX_ACCEPTED_AT_ONCE,
    AcceptSpec,
    CandidateSpec,
    CaseSpec,
    Fault,
    LabelSpec,
    RejectSpec,
    ResolveSpec,
    SampleSpec,
    Verdict,
)
from orchestrator.reviews.views import Candidate, CandidateStatus, ReviewStatus
from trialyard.cli.judge_text import print_judges
from trialyard.cli.reading import AsJson, Limit
from trialyard.cli.review_text import (
    print_candidate,
    print_candidates,
    print_label,
    print_review,
    print_reviews,
)
from trialyard.cli.target import DataDir, Target
from trialyard.cli.terminal import print_json, say, suggest, tell
from trialyard.client import ServiceError
from trialyard.reviews import Reviews

_PANEL = "Grow the test set"

commands = typer.Typer()
candidate = typer.Typer(no_args_is_help=True, help="Propose cases, and accept them into a new version.")
review = typer.Typer(no_args_is_help=True, help="Label trials blind, and measure judges by the labels.")
commands.add_typer(candidate, name="candidate", rich_help_panel=_PANEL)
commands.add_typer(review, name="review", rich_help_panel=_PANEL)

CandidateId = Annotated[int, typer.Argument(metavar="CANDIDATE", min=1, help="A candidate's id.")]
ReviewId = Annotated[int, typer.Argument(metavar="REVIEW", min=1, help="A review's id.")]
TestSet = Annotated[str, typer.Argument(metavar="TEST_SET", help="A test set's name.")]
OfTestSet = Annotated[str | None, typer.Option(help="Only those of the test set of this name.")]


@candidate.command("post")
def post_candidates(
    test_set: TestSet,
    path: Annotated[Path, typer.Argument(metavar="FILE.jsonl", help="A candidate on each line.")],
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Post confirmed requests, or whole cases. Posting a file again adds nothing twice."""
    lines = read_json_lines(str(path), path.read_bytes())
    specs = [(line, validated(CandidateSpec, value, file=str(path), line=line)) for line, value in lines]
    if not specs:
        raise BadInputError.at("has no candidates", file=str(path))
    with _reviews(data_dir) as reviews:
        posted = [_post(reviews, test_set, spec, str(path), line) for line, spec in specs]
    (print_json if as_json else print_candidates)(posted)


@candidate.command("list")
def list_candidates(
    test_set: OfTestSet = None,
    status: CandidateStatus = "open",
    limit: Limit = 50,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List candidates: the open ones, unless another status is given."""
    with _reviews(data_dir) as reviews:
        found = list(islice(reviews.candidates(test_set=test_set, status=status), limit + 1))
    (print_json if as_json else print_candidates)(found[:limit])
    _note_more(len(found), limit)


@candidate.command("show")
def show_candidate(candidate_id: CandidateId, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Print a candidate, with its flags and near-duplicates."""
    with _reviews(data_dir) as reviews:
        (print_json if as_json else print_candidate)(reviews.candidate(candidate_id))


@candidate.command("resolve")
def resolve_candidate(
    candidate_id: CandidateId,
    ways: Annotated[list[str], typer.Argument(metavar="FIELD=HOW...", help="blank, uncertain or derived.")],
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Settle the values that the input does not support."""
    spec = validated(ResolveSpec, {"fields": dict(way.rpartition("=")[::2] for way in ways)})
    with _reviews(data_dir) as reviews:
        (print_json if as_json else print_candidate)(reviews.resolve(candidate_id, spec))


@candidate.command("edit")
def edit_candidate(
    candidate_id: CandidateId,
    path: Annotated[Path, typer.Argument(metavar="CASE.json", help="The whole case, as JSON or YAML.")],
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Replace a candidate's case."""
    if path.suffix.lower() in (".yaml", ".yml"):
        case = read_yaml(str(path), path.read_bytes(), CaseSpec)
    else:
        case = validated(CaseSpec, read_json(str(path), path.read_bytes()), file=str(path))
    with _reviews(data_dir) as reviews:
        (print_json if as_json else print_candidate)(reviews.edit(candidate_id, case))


@candidate.command("accept")
def accept_candidates(
    test_set: TestSet,
    ids: Annotated[list[int] | None, typer.Argument(metavar="[CANDIDATE]...")] = None,
    ready: Annotated[
        bool,
        typer.Option("--ready", help="Each that has no flag or near-duplicate, and is no model's draft."),
    ] = False,
    holdout: Annotated[bool, typer.Option("--holdout", help="Add them as held-out cases.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Make a new version of a test set with these candidates."""
    if bool(ids) == ready:
        raise BadInputError.at("give either the candidates' ids or --ready")
    with Target(data_dir).connect() as client:
        waiting = client.reviews.candidates(test_set=test_set, status="open")
        ids = ids or [one.id for one in islice(filter(_is_ready, waiting), MAX_ACCEPTED_AT_ONCE)]
        if not ids:
            raise BadInputError.at(f"no candidate for {test_set} is ready")
        version = client.reviews.accept(
            test_set, validated(AcceptSpec, {"candidates": ids, "holdout": holdout})
        )
    if as_json:
        print_json(version)
    else:
        say(
            f"Accepted {counted(len(ids), 'candidate')}: {version} has {counted(version.cases or 0, 'case')}."
        )


@candidate.command("reject")
def reject_candidate(candidate_id: CandidateId, reason: str = "", data_dir: DataDir = None) -> None:
    """Keep a candidate out. Posted again, it stays rejected."""
    with _reviews(data_dir) as reviews:
        reviews.reject(candidate_id, validated(RejectSpec, {"reason": reason}).reason)
    say(f"Rejected candidate {candidate_id}.")


@candidate.command("reopen")
def reopen_candidate(candidate_id: CandidateId, data_dir: DataDir = None) -> None:
    """Take back a rejection."""
    with _reviews(data_dir) as reviews:
        print_candidate(reviews.reopen(candidate_id))


@review.command("sample")
def sample_job(
    job_id: Annotated[str, typer.Argument(metavar="JOB", help="A job that has ended.")],
    trials: Annotated[int | None, typer.Option(min=1, max=1000, help="How many. Default: 20.")] = None,
    per_case: Annotated[
        int | None, typer.Option(min=1, max=20, help="Instead, so many of each case that is not validated.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Put a random sample of a job's trials in the queue."""
    spec = validated(SampleSpec, {"per_case": per_case} | ({"trials": trials} if trials else {}))
    with _reviews(data_dir) as reviews:
        sampled = reviews.sample(job_id, spec)
    say(f"Queued {counted(sampled.queued, 'trial')}. {sampled.note or ''}".rstrip())


@review.command("add")
def add_trial(
    trial_id: Annotated[int, typer.Argument(metavar="TRIAL", min=1)], data_dir: DataDir = None
) -> None:
    """Put one trial in the queue."""
    with _reviews(data_dir) as reviews:
        say(f"Trial {trial_id} is review {reviews.add(trial_id).id}.")


@review.command("list")
def list_reviews(
    test_set: OfTestSet = None,
    status: ReviewStatus = "waiting",
    limit: Limit = 50,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List the queue, or what has been labelled."""
    with _reviews(data_dir) as reviews:
        found = list(islice(reviews.list(test_set=test_set, status=status), limit + 1))
    (print_json if as_json else print_reviews)(found[:limit])
    _note_more(len(found), limit)


@review.command("show")
def show_review(review_id: ReviewId, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Print what is to be reviewed. Its grade is shown only once it has a label."""
    with _reviews(data_dir) as reviews:
        (print_json if as_json else print_review)(reviews.get(review_id))


@review.command("label")
def label_review(
    review_id: ReviewId,
    verdict: Annotated[Verdict, typer.Argument(metavar="right|wrong")],
    fault: Annotated[Fault | None, typer.Option(help="Whose, if it is wrong.")] = None,
    breaks: Annotated[
        str | None, typer.Option(help="The conditions that it breaks, as in 0,2; or none.")
    ] = None,
    note: str = "",
    trial: Annotated[
        bool, typer.Option("--trial", help="The id is a trial's. This measures no judge.")
    ] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Mark a result right or wrong."""
    spec = validated(
        LabelSpec, {"verdict": verdict, "fault": fault, "breaks": _positions(breaks), "note": note}
    )
    target = Target(data_dir)
    with target.connect() as client:
        labelled = (client.reviews.label_trial if trial else client.reviews.label)(review_id, spec)
    (print_json if as_json else print_label)(labelled)
    if verdict == "wrong" and not as_json:
        suggest("Make it a candidate", target.command("review", "candidate", str(labelled.id)))


@review.command("candidate")
def make_candidate(review_id: ReviewId, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Make a candidate of a result that is labelled wrong."""
    with _reviews(data_dir) as reviews:
        (print_json if as_json else print_candidate)(reviews.make_candidate(review_id))


@review.command("judges")
def list_judges(test_set: OfTestSet = None, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Print how each judge agrees with people's labels."""
    with _reviews(data_dir) as reviews:
        found = list(reviews.judges(test_set))
    if found or as_json:
        (print_json if as_json else print_judges)(found)
    else:
        say("No judge has been checked.")


@contextmanager
def _reviews(data_dir: Path | None) -> Iterator[Reviews]:
    with Target(data_dir).connect() as client:
        yield client.reviews


def _post(reviews: Reviews, test_set: str, spec: CandidateSpec, file: str, line: int) -> Candidate:
    try:
        return reviews.propose(test_set, spec)
    except ServiceError as error:
        if error.status not in (413, 422):
            raise
        problems = error.problems or [Problem(message=str(error))]
        raise BadInputError(
            *(one.model_copy(update={"file": file, "line": line}) for one in problems)
        ) from None


def _is_ready(one: Candidate) -> bool:
    return not (one.blocked or one.duplicates or one.model_labelled)


def _positions(breaks: str | None) -> list[int] | None:
    try:
        return None if breaks is None else [] if breaks == "none" else [*map(int, breaks.split(","))]
    except ValueError:
        raise BadInputError.at("takes numbers, as in 0,2, or none", field="--breaks") from None


def _note_more(found: int, limit: int) -> None:
    if found > limit:
        tell("There are more; raise --limit to see them.", "dim")
