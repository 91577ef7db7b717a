"""What the directory does. What the policy lets the agent do is in allowed.py."""

import shared


def find_account(state, email):
    for account in state["accounts"].values():
        if account["email"] == email.lower():
            return account
    raise ValueError(f"no account has the address {email}")


def list_standard_groups(state, role):
    if role not in state["roles"]:
        raise ValueError(f"there is no role {role}")
    return state["roles"][role]


def unlock_account(state, user_id):
    shared.account(state, user_id)["lock"] = None
    return "The account is unlocked."


def send_reset_link(state, user_id):
    shared.account(state, user_id)["reset_link_sent"] = True
    return "The link is sent."


def reset_authenticator(state, user_id):
    shared.account(state, user_id)["authenticator"] = None
    return "The authenticator is removed."


def add_to_group(state, user_id, group):
    if group not in state["groups"]:
        raise ValueError(f"there is no group {group}")
    shared.account(state, user_id)["groups"][group] = True
    return f"{user_id} is in {group}."


def pass_to_person(state, summary):
    return "A person is taking over."
