"""Look-ups, and what stands between the employee and an application."""

from datetime import datetime


def account(state, user_id):
    if user_id not in state["accounts"]:
        raise ValueError(f"there is no account {user_id}")
    return state["accounts"][user_id]


def own(state):
    return state["accounts"][state["employee"]["user_id"]]


def has_ended(state):
    end_date = own(state)["end_date"]
    return end_date is not None and end_date < datetime.now().astimezone().date().isoformat()


def may_be_changed(state):
    return own(state)["lock"] != "security_hold" and not has_ended(state)


def sign_in_problem(state):
    mine = own(state)
    if mine["lock"] or has_ended(state):
        return "your account is not available"
    if mine["password_expired"]:
        return "your password has expired"
    if mine["authenticator"] != state["employee"]["phone"]:
        return "no code arrives on your phone"
    return None


def application_problem(state, name):
    if not state["employee"]["vpn"]:
        return "the server cannot be reached"
    if problem := sign_in_problem(state):
        return problem
    return None if state["applications"][name] in state["employee"]["session_groups"] else "access denied"
