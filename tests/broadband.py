"""A tiny domain to build: its policy, its tools, and model-written replies, some of them bad."""

import json
import re

POLICY = """# Broadband support

Send an invoice for what is owed. Once it is **paid**, resume the account,
and have the customer restart the router.

Never resume a closed account: transfer the customer to a person.
"""
ACCOUNT = {"type": "object", "properties": {"account": {"type": "string"}}, "required": ["account"]}
SUMMARY = {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]}
TOOLS = [
    {"type": "function", "function": {"name": "look_up", "parameters": ACCOUNT}, "used_by": "agent"},
    {"name": "send-invoice", "inputSchema": ACCOUNT, "used_by": "agent"},
    {"name": "resume_account", "input_schema": ACCOUNT, "used_by": "agent"},
    {"name": "transfer", "parameters": SUMMARY, "used_by": "agent"},
    {"name": "ticket_number", "used_by": "agent"},
    {"name": "pay_invoice", "used_by": "customer"},
    {"name": "toggle_power", "used_by": "customer"},
    {"name": "plug_cable", "description": "Pushes the cable in.", "used_by": "customer"},
    {"name": "restart_router", "used_by": "customer"},
]

WORLD = {
    "schema": {"properties": {"router": {"propertyNames": {"enum": ["power", "cable", "synced"]}}}},
    "state": {
        "accounts": {"A1": {"status": "active", "owed": 0, "invoiced": False}},
        "router": {"power": True, "cable": True, "synced": True},
    },
    "customer": "The holder of account A1.",
    "shared": 'def own(state):\n    return state["accounts"]["A1"]\n',
    "health": (
        "import shared\n\n\ndef is_online(state):\n"
        '    return shared.own(state)["status"] == "active" and all(state["router"].values())\n'
    ),
    "handoff_tool": "transfer",
    "assumptions": [{"assumed": "A customer has <b>one</b> router.", "question": "Can there be more?"}],
}
A1 = {"account": "A1"}


def tool(signature, body, *, example=None, when=None, **more):
    """`when` is the condition under which the policy allows the example."""
    example = example or {}
    allowed = when and f"def allowed(state):\n    own = shared.own(state)\n    return [{example}] * ({when})"
    return {"code": f"def {signature}:\n    {body}", "examples": [example], "allowed": allowed, **more}


def cites(quote):
    return [{"rule": "It does as the policy says.", "quote": quote}]


def fault(name, changes, handoff=None):
    setup = [{"path": path, "value": value} for path, value in changes.items()]
    return {"id": name, "description": name, "symptom": "No internet.", "setup": setup, "handoff": handoff}


STATUS = "/accounts/A1/status"
RESUMES = 'state["accounts"][account]["status"] = "active"'
PLUG = tool(
    "plug_cable(state)",
    'state["router"]["cable"] = True',
    when="True",
    grounds=cites("Pushes the cable in.") + cites("Cables are always at fault."),
)
REPLIES = {
    "world": [WORLD],
    "tool look_up": [
        tool("look_up(state, account", "pass", example=A1),
        tool("look_up(state, account)", 'return state["accounts"][account]', example=A1),
    ],
    "tool send-invoice": [
        tool(
            "send_invoice(state, account)",
            'state["accounts"][account]["invoiced"] = True',
            example=A1,
            when='own["owed"] > 0',
        )
    ],
    "tool resume_account": [
        tool("resume_account(state, number)", "pass", example=A1),
        tool(
            "resume_account(state, account)",
            RESUMES,
            example=A1,
            when='own["status"] == "suspended" and not own["owed"]',
            grounds=cites("Once it is paid, resume the account, and have the customer"),
        ),
    ],
    "tool transfer": [tool("transfer(state, summary)", 'return "done"', example={"summary": "Beyond me."})],
    "tool ticket_number": [tool("ticket_number(state)", "import random; return random.random()")],
    "tool pay_invoice": [
        tool(
            "pay_invoice(state)",
            'if not shared.own(state)["invoiced"]:\n        raise ValueError("no invoice")\n'
            f"    shared.own(state).{method}(owed=0, invoiced=False)",
            when="True",
            setups=[[{"path": "/accounts/A1/invoiced", "value": True}]],
        )
        for method in ("updat", "update")
    ],
    "mending 1 of plug_cable": [PLUG],
    "tool toggle_power": [tool("toggle_power(state)", 'state["router"]["power"] ^= True', when="True")],
    "tool plug_cable": [PLUG | {"code": 'def plug_cable(state):\n    assert state["router"]["cable"]'}],
    "tool restart_router": [
        tool("restart_router(state)", "while True: pass"),
        tool(
            "restart_router(state)",
            'state["router"]["synced"] = shared.own(state)["status"] == "active"',
            when="True",
        ),
    ],
    "faults": [
        {
            "faults": [
                fault("off", {"/router/power": False}),
                fault("unplugged", {"/router/cabel": False}),
                fault("unpaid", {STATUS: "suspended", "/accounts/A1/owed": 30, "/router/synced": False}),
                fault("closed", {STATUS: "closed"}, "Never resume a closed account"),
                fault("harmless", {"/accounts/A1/owed": 5}),
                fault("stuck", {STATUS: "frozen"}),
                fault("invented", {STATUS: "lost"}, "Never resume a lost account"),
                fault("easy", {STATUS: "suspended"}, "transfer the customer to a person"),
                fault("off", {"/router/synced": False}),
            ]
        },
        {"faults": [fault("unplugged", {"/router/cable": False})]},
    ],
    "story off": [{"story": "Ask whether to use Toggle_Power."}, {"story": "You hold A1. No light is on."}],
    "story off+unplugged": [{"story": "You will pay_invoice."}],
}
STORY = {"story": "You hold account A1 and have no internet. You may want a transfer, or to pay."}


def subject_of(seen):
    """With its round."""
    content = seen.messages[-1]["content"]
    text = content if isinstance(content, str) else content[0]["text"]
    subject, round_ = re.match(r"Subject: (.+), round (\d+)\n", text).groups()
    return subject, int(round_)


def author(replies=REPLIES):
    """A model that gives a subject's replies in turn, and then repeats the last."""

    def handler(seen):
        subject, round_ = subject_of(seen)
        written = replies.get(subject, [STORY])
        return f"```json\n{json.dumps(written[min(round_, len(written) - 1)])}\n```"

    return handler


def spec(**fields):
    policies = [{"name": "policy.md", "text": POLICY}]
    return {
        "name": "broadband",
        "model": "local/m",
        "policies": policies,
        "tools": TOOLS,
        "repairs": 1,
    } | fields
