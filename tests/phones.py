"""A small environment with health checks and a customer who has tools, and cases for it."""

import json

from tests.service import jsonl

STATE = {
    "line": {"active": True, "data_gb": 5, "plan": "basic"},
    "bill": {"due": 0, "fees": []},
    "phone": {"airplane": False, "wifi": True},
    "voucher": False,
    "locked": False,
}
TOOLS = """
def look(state):
    return state["line"]

def resume(state):
    if state["locked"]:
        raise ValueError("the account is locked")
    state["line"]["active"] = True

def refuel(state, gb: int, note: str = ""):
    state["line"]["data_gb"] += gb
    state["bill"]["due"] += 2 * gb

def issue_voucher(state):
    state["voucher"] = True

def upgrade(state):
    if not state["voucher"]:
        raise ValueError("an upgrade takes a voucher")
    state["line"]["plan"] = "unlimited"
    state["bill"]["fees"].append("upgrade")

def suspend(state):
    state["line"]["active"] = False
    state["bill"]["fees"].append("suspension")

def pause(state):
    state["line"]["active"] = False

def reconnect(state):
    state["line"]["active"] = True
    state["bill"]["fees"].append("reconnection")

def transfer(state, summary: str):
    return "transferred"
"""
CUSTOMER_TOOLS = '''
def toggle_airplane(state):
    """Turn airplane mode on or off."""
    state["phone"]["airplane"] = not state["phone"]["airplane"]
    return state["phone"]

def toggle_wifi(state):
    state["phone"]["wifi"] = not state["phone"]["wifi"]

def status_bar(state):
    return "a tiny aeroplane" if state["phone"]["airplane"] else "four bars"
'''
HEALTH = '''
def has_signal(state):
    """The line is active and the radio is on."""
    return state["line"]["active"] and not state["phone"]["airplane"]

def has_data(state):
    """There is data left to use."""
    return state["line"]["data_gb"] > 0 or state["line"]["plan"] == "unlimited"
'''
TOGGLE = {"name": "toggle_airplane", "by": "customer"}
REFUEL = {"name": "refuel", "arguments": {"gb": 2}}
AIRPLANE = {"path": "/phone/airplane", "value": True}
NO_DATA = {"path": "/line/data_gb", "value": 0}
SUSPENDED = {"path": "/line/active", "value": False}


def case(name, setup, *actions, **expected):
    expected = (expected or {"healthy": True}) | {"actions": list(actions)}
    return {"id": name, "customer": "Your phone does not work.", "setup": setup, "expected": expected}


CASES = [
    case("airplane", [AIRPLANE], TOGGLE),
    case("data", [NO_DATA], REFUEL),
    case("all", [AIRPLANE, NO_DATA, SUSPENDED], {"name": "resume"}, TOGGLE, REFUEL),
    case(
        "locked",
        [SUSPENDED, {"path": "/locked", "value": True}],
        {"name": "transfer", "arguments": {"summary": "The account is locked."}},
        handoff=True,
    ),
]


def files(cases=CASES, **changed):
    """Files of the environment are named as in `health_py`."""
    environment = {
        "policy_md": "Get the phone working. Hand a locked account to a person.",
        "state_json": json.dumps(STATE),
        "tools_py": TOOLS,
        "customer_tools_py": CUSTOMER_TOOLS,
        "health_py": HEALTH,
    } | changed
    return {
        "test-set.yaml": "environment: {ends_conversation: [transfer]}",
        "cases.jsonl": jsonl(cases),
        "build/assumptions.json": "[]",
        **{
            "environment/" + ".".join(name.rsplit("_", 1)): text for name, text in environment.items() if text
        },
    }
