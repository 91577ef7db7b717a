"""All that a program can ask for besides a model: the environment's tools, and the customer's next turn."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from urllib.parse import unquote

from pydantic import JsonValue

from orchestrator.calls.messages import Reply, Request, Tool
from orchestrator.grading.source import texts
from orchestrator.text import dump_json, load_json, mend
from orchestrator.trials.record import Speech, ToolUse, Turn
from workers.inside.steps import without_stop
from workers.inside.values import plain
from workers.sandbox.frames import CustomerTurn, Response

_MCP_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_NO_SUCH_METHOD, _BAD_REQUEST = -32601, -32600
_MAX_TURNS = 10_000


class Desk:
    """It keeps the trial's turns, those with the program's own tools too."""

    def __init__(
        self,
        turns: list[Turn],
        tools: Sequence[Tool],
        ends_conversation: Sequence[str],
        use_tool: Callable[[str, str], ToolUse],
        hear: Callable[[str | None], CustomerTurn] | None,
    ) -> None:
        self._turns = turns
        self._tools = {tool.name: tool for tool in tools}
        self._ends_conversation = ends_conversation
        self._use_tool = use_tool
        self._hear = hear
        self.has_tools, self.has_customer = bool(tools), hear is not None
        self._unanswered: dict[str, deque[int]] = defaultdict(deque)
        self._first = len(turns)
        self._ended = False

    def serve(self, method: str, path: str, body: bytes) -> Response | None:
        """None if the path is not one of the desk's."""
        route = path.partition("?")[0].strip("/").split("/")
        if route[0] not in ("tools", "mcp", "customer"):
            return None
        if len(self._turns) >= _MAX_TURNS:
            return _json(400, {"error": f"a trial has at most {_MAX_TURNS:,} turns"})
        match method, route:
            case "GET", ["tools"]:
                return _json(200, {"tools": [tool.model_dump(mode="json") for tool in self._tools.values()]})
            case "POST", ["tools", name] if self.has_tools:
                use = self._use(unquote(name), body.decode(errors="replace"))
                return _json(200, {"result": use.result, "refused": use.refused})
            case "POST", ["mcp"]:
                return self._mcp(_parsed(body))
            case _, ["mcp"]:
                return _json(405, {"error": "this MCP server takes only POST"})
            case "POST", ["customer"] if self._hear:
                return self._talk(self._hear, _parsed(body))
        return _json(404, {"error": f"this trial has nothing at {method} {path}"})

    def note_reply(self, reply: Reply) -> None:
        """A model's call to a tool that is not the environment's is taken as made."""
        for call in reply.message.tool_calls:
            if call.name not in self._tools:
                arguments = _parsed(call.arguments.strip() or "{}")
                readable = isinstance(arguments, dict)
                self._unanswered[call.id].append(len(self._turns))
                shown = arguments if readable else call.arguments
                self._turns.append(ToolUse(name=call.name, arguments=shown, result="", refused=not readable))
                self._ended |= readable and call.name in self._ends_conversation

    def note_request(self, request: Request) -> None:
        """What came of such a call shows when the program tells the model."""
        new = list(takewhile(lambda message: message.role != "assistant", reversed(request.messages)))
        for message in reversed(new):
            if waiting := self._unanswered.get(message.tool_call_id or ""):
                use = self._turns[at := waiting.popleft()]
                told = {"result": message.content} | ({"refused": True} if message.is_error else {})
                self._turns[at] = use.model_copy(update=told)

    def note_output(self, output: JsonValue) -> None:
        """That of a program which never spoke to the customer is its one reply."""
        spoke = any(turn.role == "agent" for turn in self._turns[self._first :])
        if not spoke and (said := "\n".join(texts(output))):
            self._turns.append(Speech(role="agent", text=said))

    def own_results(self) -> list[str]:
        """What the program's own tools returned."""
        return [use.result for use in self._turns if isinstance(use, ToolUse) and use.name not in self._tools]

    def given(self) -> list[str]:
        """What the customer and the environment's tools said."""
        said = [turn.text for turn in self._turns if isinstance(turn, Speech) and turn.role == "customer"]
        return said + [
            use.result for use in self._turns if isinstance(use, ToolUse) and use.name in self._tools
        ]

    def _use(self, name: str, arguments: str) -> ToolUse:
        if self._ended:
            return ToolUse(name=name, arguments={}, result="Error: the conversation has ended", refused=True)
        use = self._use_tool(name, arguments)
        self._turns.append(use)
        self._ended = not use.refused and name in self._ends_conversation
        return use

    def _talk(self, hear: Callable[[str | None], CustomerTurn], body: JsonValue) -> Response:
        said = body.get("text") if isinstance(body, dict) else False
        opens = said is None and all(turn.role == "tool" for turn in self._turns)
        if not (opens or isinstance(said, str)):
            return _json(400, {"error": 'send {"text": ...}, with null only to have the customer open'})
        said = mend(said) if isinstance(said, str) else None
        if said is not None:
            self._turns.append(Speech(role="agent", text=said))
        if self._ended:
            return _json(200, {"text": "", "ended": True})
        turn = hear(said)
        if turn.text:
            self._turns.append(Speech(role="customer", text=turn.text))
        self._ended = turn.ended
        return _json(200, {"text": turn.text if turn.ended else without_stop(turn.text), "ended": turn.ended})

    def _mcp(self, message: JsonValue) -> Response:
        """Streamable HTTP, with no session and each response as plain JSON."""
        if not isinstance(message, dict):
            error: JsonValue = {"code": _BAD_REQUEST, "message": "send one JSON-RPC message"}
            return _json(400, {"jsonrpc": "2.0", "id": None, "error": error})
        if "id" not in message or "method" not in message:
            return Response(status=202, content_type="application/json", body="")
        params = message.get("params")
        result = self._mcp_result(message["method"], params if isinstance(params, dict) else {})
        if result is None:
            error = {"code": _NO_SUCH_METHOD, "message": "this server has tools, and nothing else"}
            return _json(200, {"jsonrpc": "2.0", "id": message["id"], "error": error})
        return _json(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})

    def _mcp_result(self, method: JsonValue, params: dict[str, JsonValue]) -> JsonValue:
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                return {
                    "protocolVersion": asked if asked in _MCP_VERSIONS else _MCP_VERSIONS[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "trialyard", "version": "1"},
                }
            case "ping":
                return {}
            case "tools/list":
                return {
                    "tools": [
                        {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}
                        for tool in self._tools.values()
                    ]
                }
            case "tools/call" if self.has_tools:
                use = self._use(str(params.get("name")), dump_json(params.get("arguments") or {}))
                return {"content": [{"type": "text", "text": use.result}], "isError": use.refused}
        return None


def _parsed(text: str | bytes) -> JsonValue:
    try:
        value: JsonValue = plain(load_json(text))
    except ValueError:
        return None
    return value


def _json(status: int, body: JsonValue) -> Response:
    return Response(
        status=status, content_type="application/json", body=dump_json(body).encode().decode("latin-1")
    )
