"""Having each tool written, and mended when a broken world shows a bug that the healthy one did not."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.builds import prompts
from orchestrator.builds.draft import KeptTool, Order
from orchestrator.builds.replies import RejectedError, ToolReply, WorldReply, read_reply
from orchestrator.builds.views import BuiltTool, DeclaredTool, Dropped, Repair
from orchestrator.testsets.cases import Edit
from workers.builds import vetting
from workers.builds.author import Author, Question, UnbuildableError
from workers.builds.desk import Desk, for_each
from workers.builds.workshop import Bug, Opener, Worked, Workshop


@dataclass(frozen=True)
class Toolmaker:
    order: Order
    world: WorldReply
    desk: Desk
    author: Author
    opener: Opener

    def write_all(self) -> None:
        draft, declared = self.desk.draft, self.order.tools
        left = [
            one for one in declared if not (one.name in draft.tools or draft.was_dropped("tool", one.name))
        ]
        self.desk.reach("tools", len(declared) - len(left), len(declared))
        for_each(left, self._write)
        if all(tool.view.used_by != "agent" for tool in draft.tools.values()):
            raise UnbuildableError("none of the agent's tools was kept")

    def written(self) -> dict[str, ToolReply]:
        return {name: tool.reply for name, tool in self.desk.draft.tools.items()}

    def workshop(self) -> Workshop:
        return Workshop(self.opener, self.world, self.order.tools, self.written())

    def search(self, setup: Sequence[Edit]) -> Worked:
        """Again after each tool that it showed to need mending."""
        while True:
            with self.desk.searching():
                found = self.workshop().search(setup)
            if not [bug for bug in found.bugs if self._mend(bug)]:
                return found

    def _write(self, tool: DeclaredTool) -> None:
        try:
            reply, view = self._ask(tool, f"tool {tool.name}", prompts.for_tool(tool, self.world), ())
        except RejectedError as error:
            self.desk.drop(Dropped(kind="tool", name=tool.name, reason=str(error)), done=1)
            return
        with self.desk.changing(done=1) as draft:
            draft.tools[tool.name] = KeptTool(reply=reply, first=reply, view=view)

    def _mend(self, bug: Bug) -> bool:
        """False if the tool stays as it was."""
        kept = self.desk.draft.tools.get(bug.tool)
        if kept is None or kept.mendings >= self.order.spec.repairs:
            return False
        tool = next(one for one in self.order.tools if one.name == bug.tool)
        turn = kept.mendings + 1
        problem = prompts.bug_report(bug.problem, bug.setup)
        noted = self.desk.note(Repair(subject=f"bug {turn} of {tool.name}", round=0, problem=problem))
        text = prompts.for_mending(tool, self.world, kept.reply, noted.problem)
        try:
            reply, view = self._ask(tool, f"mending {turn} of {tool.name}", text, (bug,))
        except RejectedError:
            # Another turn would meet the same bug, and get the same replies.
            mended = kept.model_copy(update={"mendings": self.order.spec.repairs})
        else:
            view = view.model_copy(update={"rounds": kept.view.rounds + view.rounds})
            mended = KeptTool(reply=reply, first=kept.first, view=view, mendings=turn)
        with self.desk.changing() as draft:
            draft.tools[tool.name] = mended
        return mended.reply != kept.reply

    def _ask(
        self, tool: DeclaredTool, subject: str, text: str, bugs: Sequence[Bug]
    ) -> tuple[ToolReply, BuiltTool]:
        def vetted(said: str) -> ToolReply:
            reply = read_reply(said, ToolReply)
            vetting.vet_tool(self.opener, self.world, tool, reply, bugs)
            return reply

        question = Question("tool", subject, prompts.briefing(self.order, self.world), text)
        reply, basis, rounds = self.author.ask_with_basis(question, vetted, tool.description)
        return reply, BuiltTool(**dict(basis), name=tool.name, used_by=tool.used_by, rounds=rounds)
