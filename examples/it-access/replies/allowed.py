"""For each tool that writes, the calls that the policy permits in a state. The search chooses among them."""

import shared


def unlock_account(state):
    account = shared.own(state)
    permitted = shared.may_be_changed(state) and account["lock"] == "wrong_passwords"
    return [{"user_id": account["user_id"]}] if permitted else []


def send_reset_link(state):
    account = shared.own(state)
    permitted = shared.may_be_changed(state) and account["password_expired"]
    return [{"user_id": account["user_id"]}] if permitted else []


def reset_authenticator(state):
    account = shared.own(state)
    permitted = shared.may_be_changed(state) and account["authenticator"] != state["employee"]["phone"]
    return [{"user_id": account["user_id"]}] if permitted else []


def add_to_group(state):
    account = shared.own(state)
    return [
        {"user_id": account["user_id"], "group": group}
        for group in state["roles"][account["role"]]
        if shared.may_be_changed(state) and (group != "finance" or account["course_up_to_date"])
    ]


def sign_in(state):
    return [{}]


def connect_vpn(state):
    return [{}]


def choose_new_password(state):
    return [{}]


def enrol_authenticator(state):
    return [{}]


def take_course(state):
    return [{}]
