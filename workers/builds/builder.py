"""A build from start to end: world, tools, faults, proofs, stories."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from itertools import islice
from typing import TypeVar, get_args

import sqlalchemy as sa
from pydantic import JsonValue

from orchestrator.builds import prompts, queries
from orchestrator.builds.combining import combinations, combinations_wanted
from orchestrator.builds.draft import KeptTool, Order
from orchestrator.builds.quotes import Documents
from orchestrator.builds.replies import (
    FaultReply,
    FaultsReply,
    Reasoned,
    RejectedError,
    StoryReply,
    ToolReply,
    WorldReply,
    read_reply,
    shaped,
)
from orchestrator.builds.stories import require_no_tool
from orchestrator.builds.views import (
    UNBUILDABLE,
    Basis,
    BuiltFault,
    BuiltScenario,
    BuiltTool,
    DeclaredTool,
    Dropped,
    Stage,
)
from orchestrator.database.engine import statement
from orchestrator.grading.grade import Grade
from orchestrator.text import storable
from orchestrator.work import queue
from orchestrator.work.queue import TrialClaim
from workers.builds import vetting
from workers.builds.author import Author, Question, UnbuildableError
from workers.builds.desk import Desk, for_each
from workers.builds.workshop import Opener, Workshop
from workers.gateway.gateway import Gateway, Terms
from workers.gateway.sending import Endpoint
from workers.leases import Hold
from workers.sandbox.checking import Bench

R = TypeVar("R", bound=Reasoned)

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
    try:
        _Builder(order, desk, Author(gateway, order.spec.repairs, desk.note), opener).run()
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
        self._documents = Documents(order.spec.policies)

    def run(self) -> None:
        world = self._draft.world or self._write_world()
        if self._is_before("faults"):
            self._write_tools(world)
        written = {name: tool.reply for name, tool in self._draft.tools.items()}
        workshop = Workshop(self._opener, world, self._order.tools, written)
        if self._is_before("proofs"):
            self._find_faults(world, workshop)
        if self._is_before("stories"):
            self._prove_scenarios(workshop)
        self._write_stories(world)
        self._desk.reach("done")

    def _is_before(self, stage: Stage) -> bool:
        return _STAGES.index(self._desk.progress.stage) < _STAGES.index(stage)

    def _write_world(self) -> WorldReply:
        question = Question("world", "world", prompts.briefing(self._order), prompts.for_world(self._order))
        try:
            world, basis, _ = self._with_basis(
                question,
                lambda text: vetting.vet_world(self._opener, self._order, read_reply(text, WorldReply)),
            )
        except RejectedError as error:
            raise UnbuildableError(f"the model wrote no world that works: {error}") from None
        with self._desk.changing() as draft:
            draft.world, draft.basis = world, basis
        return world

    def _write_tools(self, world: WorldReply) -> None:
        declared, system = self._order.tools, prompts.briefing(self._order, world)

        def write(tool: DeclaredTool) -> None:
            def vetted(text: str) -> ToolReply:
                reply = read_reply(text, ToolReply)
                vetting.vet_tool(self._opener, world, tool, reply)
                return reply

            question = Question("tool", f"tool {tool.name}", system, prompts.for_tool(tool, world))
            try:
                reply, basis, rounds = self._with_basis(question, vetted, tool.description)
            except RejectedError as error:
                self._drop(Dropped(kind="tool", name=tool.name, reason=str(error)), done=1)
                return
            view = BuiltTool(**dict(basis), name=tool.name, used_by=tool.used_by, rounds=rounds)
            with self._desk.changing(done=1) as draft:
                draft.tools[tool.name] = KeptTool(reply=reply, view=view)

        draft = self._draft
        left = [
            one for one in declared if not (one.name in draft.tools or draft.was_dropped("tool", one.name))
        ]
        self._desk.reach("tools", len(declared) - len(left), len(declared))
        for_each(left, write)
        if all(tool.view.used_by != "agent" for tool in draft.tools.values()):
            raise UnbuildableError("none of the agent's tools was kept")

    def _with_basis(
        self, question: Question, vetted: Callable[[str], R], description: str = ""
    ) -> tuple[R, Basis, int]:
        """The last reply that runs. A made-up quote is sent back, but does not cost code that works."""
        working: list[tuple[R, Basis, int]] = []

        def accept(text: str, round_: int) -> None:
            reply = vetted(text)
            basis, made_up = self._documents.weigh(reply, description)
            working.append((reply, basis, round_ + 1))
            if made_up:
                quotes = "; ".join(map(repr, made_up))
                raise RejectedError(f"not in the documents, word for word: {quotes}. Quote, or assume.")

        try:
            self._author.ask(question, accept)
        except RejectedError:
            if not working:
                raise
        return working[-1]

    def _find_faults(self, world: WorldReply, workshop: Workshop) -> None:
        """From its first round in every attempt, as each round depends on what the last one kept."""
        self._desk.reach("faults")
        kept: dict[str, BuiltFault] = {}
        rejected: dict[str, str] = {}

        def problem_with(name: str, proposed: JsonValue) -> str | None:
            try:
                fault = shaped(proposed, FaultReply)
                if same := next((one for one in kept.values() if one.setup == fault.setup), None):
                    raise RejectedError(f"it has the same setup as {same.id}")
                with self._desk.searching():
                    kept[name] = vetting.vet_fault(
                        workshop, world, self._documents, self._draft.handoff, fault
                    )
                rejected.pop(name, None)
            except RejectedError as error:
                rejected[name] = str(error)
            with self._desk.changing(done=1) as draft:
                draft.faults = list(kept.values())
                draft.dropped = [one for one in draft.dropped if one.kind != "fault"]
                draft.dropped += [
                    Dropped(kind="fault", name=one, reason=why) for one, why in rejected.items()
                ]
            return rejected.get(name)

        def accept(text: str, round_: int) -> None:
            proposed = read_reply(text, FaultsReply).faults
            self._desk.reach("faults", 0, len(proposed))
            named = (
                (_id_of(one) or f"number {at + 1} of round {round_}", one) for at, one in enumerate(proposed)
            )
            problems = [
                f"- {name}: {why}"
                for name, one in named
                if name not in kept and (why := problem_with(name, one))
            ]
            if problems or not kept:
                raise RejectedError("\n".join(problems) or "- there is no fault yet")

        system, text = prompts.briefing(self._order, world), prompts.for_faults(self._draft)
        try:
            self._author.ask(Question("faults", "faults", system, text, prompts.for_more_faults), accept)
        except RejectedError as error:
            if not kept:
                raise UnbuildableError(f"the model proposed no fault that holds:\n{error}") from None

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
            self._drop(Dropped(kind="scenario", name=name, reason=str(error)))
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
                self._drop(Dropped(kind="scenario", name=scenario.id, reason=str(error)), done=1)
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

    def _drop(self, dropped: Dropped, *, done: int = 0) -> None:
        with self._desk.changing(done=done) as draft:
            draft.dropped.append(dropped)


def _id_of(proposed: JsonValue) -> str | None:
    name = proposed.get("id") if isinstance(proposed, dict) else None
    return storable(name, 80) if isinstance(name, str) else None
