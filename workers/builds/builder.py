"""A build from start to end: world, tools, faults, proofs, stories."""

from collections.abc import Mapping
from decimal import Decimal
from itertools import islice
from typing import get_args

import sqlalchemy as sa

from orchestrator.builds import prompts, queries
from orchestrator.builds.combining import combinations, combinations_wanted
from orchestrator.builds.draft import Order
from orchestrator.builds.quotes import Documents
from orchestrator.builds.replies import (
    RejectedError,
    StoryReply,
    WorldReply,
    read_reply,
)
from orchestrator.builds.stories import require_no_tool
from orchestrator.builds.views import (
    UNBUILDABLE,
    BuiltFault,
    BuiltScenario,
    Dropped,
    Stage,
)
from orchestrator.database.engine import statement
from orchestrator.grading.grade import Grade
from orchestrator.work import queue
from orchestrator.work.queue import TrialClaim
from workers.builds import vetting
from workers.builds.author import Author, Question, UnbuildableError
from workers.builds.desk import Desk, for_each
from workers.builds.faults import FaultFinder
from workers.builds.toolmaker import Toolmaker
from workers.builds.workshop import Opener, Workshop
from workers.gateway.gateway import Gateway, Terms
from workers.gateway.sending import Endpoint
from workers.holds import Hold
from workers.sandbox.checking import Bench

_STAGES: tuple[Stage, ...] = get_args(Stage)
_TRIES_PER_COMBINATION = 3


def run_build(
    engine: sa.Engine, endpoints: Mapping[str, Endpoint], opener: Opener, claim: TrialClaim, hold: Hold
) -> None:
    with statement(engine) as db:
        order, plan, progress, draft = queries.load(db, claim.job_id)
    desk = Desk(engine, claim.lease, progress, draft)
    # Only its budget limits a build.
    gateway = Gateway(engine, endpoints, Terms(plan.models, Decimal("Infinity"), most_calls=1), claim, hold)
    ending = Grade(status="passed")
    author = Author(gateway, Documents(order.spec.policies), order.spec.repairs, desk.note)
    try:
        _Builder(order, desk, author, opener).run()
    except UnbuildableError as error:
        ending = Grade(status="failed", category=UNBUILDABLE, cause=str(error))
    with statement(engine) as db:
        queue.finish(db, claim.lease, ending)


class _Builder:
    def __init__(self, order: Order, desk: Desk, author: Author, opener: Opener) -> None:
        self._order = order
        self._desk = desk
        self._draft = desk.draft
        self._author = author
        self._opener = opener

    def run(self) -> None:
        world = self._draft.world or self._write_world()
        tools = Toolmaker(self._order, world, self._desk, self._author, self._opener)
        if self._is_before("faults"):
            tools.write_all()
        if self._is_before("proofs"):
            FaultFinder(tools).find_all()
        if self._is_before("stories"):
            self._prove_scenarios(tools.workshop())
        self._write_stories(world)
        self._desk.reach("done")

    def _is_before(self, stage: Stage) -> bool:
        return _STAGES.index(self._desk.progress.stage) < _STAGES.index(stage)

    def _write_world(self) -> WorldReply:
        question = Question("world", "world", prompts.briefing(self._order), prompts.for_world(self._order))
        try:
            world, basis, _ = self._author.ask_with_basis(
                question,
                lambda text: vetting.vet_world(self._opener, self._order, read_reply(text, WorldReply)),
            )
        except RejectedError as error:
            raise UnbuildableError(f"the model wrote no world that works: {error}") from None
        with self._desk.changing() as draft:
            draft.world, draft.basis = world, basis
        return world

    def _prove_scenarios(self, workshop: Workshop) -> None:
        faults = self._draft.faults
        wanted = combinations_wanted(self._order.spec.scenarios, len(faults))
        with self._desk.changing() as draft:
            draft.proven, draft.dropped = [], [one for one in draft.dropped if one.kind != "scenario"]
        self._desk.reach("proofs", 0, len(faults) + wanted)
        with self._desk.searching(), workshop.bench() as bench:
            for fault in faults:
                self._prove(workshop, bench, (fault,))
            goal = len(draft.proven) + wanted
            for together in islice(combinations(faults), wanted * _TRIES_PER_COMBINATION):
                if len(draft.proven) < goal:
                    self._prove(workshop, bench, together)

    def _prove(self, workshop: Workshop, bench: Bench, faults: tuple[BuiltFault, ...]) -> None:
        ids = tuple(fault.id for fault in faults)
        name, setup = "+".join(ids), [edit for fault in faults for edit in fault.setup]
        handoff = self._draft.handoff if faults[0].handoff else None
        actions = (handoff,) if handoff else tuple(action for fault in faults for action in fault.repair)
        try:
            if len(faults) > 1 and not (actions := workshop.search(setup, among=actions).repair or ()):
                raise RejectedError("the repairs of its faults do not add up to one, in any order")
            scenario = BuiltScenario(id=name, faults=ids, actions=actions, handoff=bool(handoff))
            vetting.prove(bench, setup, scenario)
        except RejectedError as error:
            self._desk.drop(Dropped(kind="scenario", name=name, reason=str(error)))
            return
        with self._desk.changing(done=1) as draft:
            draft.proven.append(scenario)

    def _write_stories(self, world: WorldReply) -> None:
        draft = self._draft

        def accept(text: str, _: int) -> str:
            story = read_reply(text, StoryReply).story
            require_no_tool(story, (tool.name for tool in self._order.tools))
            return story

        def write(scenario: BuiltScenario) -> None:
            text = prompts.for_story(draft, world, scenario)
            try:
                story = self._author.ask(
                    Question("story", f"story {scenario.id}", prompts.STORY_ROLE, text), accept
                )
            except RejectedError as error:
                self._desk.drop(Dropped(kind="scenario", name=scenario.id, reason=str(error)), done=1)
                return
            with self._desk.changing(done=1):
                draft.stories[scenario.id] = story

        left = [
            one
            for one in draft.proven
            if not (one.id in draft.stories or draft.was_dropped("scenario", one.id))
        ]
        self._desk.reach("stories", len(draft.proven) - len(left), len(draft.proven))
        for_each(left, write)
        if not draft.released:
            raise UnbuildableError("no scenario has both a proof and a story")
