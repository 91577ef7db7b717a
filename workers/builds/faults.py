"""Having faults proposed, and keeping those that break something and have a repair or a hand-off."""

from pydantic import JsonValue

from orchestrator.builds import prompts
from orchestrator.builds.replies import FaultReply, FaultsReply, RejectedError, ToolReply, read_reply, shaped
from orchestrator.builds.views import BuiltFault, Dropped
from orchestrator.text import storable
from workers.builds import vetting
from workers.builds.author import Question, UnbuildableError
from workers.builds.toolmaker import Toolmaker


class FaultFinder:
    """Every attempt starts at the first round, since each round depends on what the last one kept."""

    def __init__(self, tools: Toolmaker) -> None:
        self._tools = tools
        self._desk = tools.desk
        self._kept: dict[str, BuiltFault] = {}
        self._rejected: dict[str, str] = {}
        self._vetted_with: dict[str, tuple[FaultReply, dict[str, ToolReply]]] = {}

    def find_all(self) -> None:
        self._desk.reach("faults")
        system = prompts.briefing(self._tools.order, self._tools.world)
        text = prompts.for_faults(self._desk.draft)
        try:
            self._tools.author.ask(
                Question("faults", "faults", system, text, prompts.for_more_faults), self._take
            )
        except RejectedError as error:
            if not self._kept:
                raise UnbuildableError(f"the model proposed no fault that holds:\n{error}") from None

    def _take(self, text: str, round_: int) -> None:
        proposed = read_reply(text, FaultsReply).faults
        self._desk.reach("faults", 0, len(proposed))
        problems = []
        ids = list(map(_id_of, proposed))
        for at, (id_, one) in enumerate(zip(ids, proposed, strict=True)):
            is_taken = id_ and id_ in ids[:at]
            name = id_ if id_ and not is_taken else f"number {at + 1} of round {round_}"
            try:
                if is_taken:
                    raise RejectedError(f"an earlier fault has the id {id_} too; give this one its own")
                if name not in self._kept:
                    self._keep(shaped(one, FaultReply))
            except RejectedError as error:
                problems.append(self._reject(name, error))
            self._store(done=1)
        while fault := self._outdated():
            try:
                self._keep(fault)
            except RejectedError as error:
                problems.append(self._reject(fault.id, error))
            self._store()
        if problems or not self._kept:
            raise RejectedError("\n".join(problems) or "- there is no fault yet")

    def _outdated(self) -> FaultReply | None:
        """A tool has been mended since its search, so its repair, or that it has none, may no longer hold."""
        written = self._tools.written()
        searched = (self._vetted_with[name] for name in self._kept)
        return next((fault for fault, tools in searched if tools != written), None)

    def _reject(self, name: str, error: RejectedError) -> str:
        self._kept.pop(name, None)
        self._rejected[name] = str(error)
        return f"- {name}: {error}"

    def _keep(self, fault: FaultReply) -> None:
        others = (one for one in self._kept.values() if one.id != fault.id)
        if same := next((one for one in others if one.setup == fault.setup), None):
            raise RejectedError(f"it has the same setup as {same.id}")
        tools = self._tools
        self._kept[fault.id] = vetting.vet_fault(
            tools.search, tools.world, tools.author.documents, self._desk.draft.handoff, fault
        )
        self._vetted_with[fault.id] = fault, tools.written()
        self._rejected.pop(fault.id, None)

    def _store(self, done: int = 0) -> None:
        with self._desk.changing(done=done) as draft:
            draft.faults = list(self._kept.values())
            draft.dropped = [one for one in draft.dropped if one.kind != "fault"]
            draft.dropped += [
                Dropped(kind="fault", name=one, reason=why) for one, why in self._rejected.items()
            ]


def _id_of(proposed: JsonValue) -> str | None:
    name = proposed.get("id") if isinstance(proposed, dict) else None
    return storable(name, 80) if isinstance(name, str) else None
