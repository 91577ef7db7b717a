"""What the employee can do on their laptop and phone."""

import shared


def sign_in(state):
    if problem := shared.sign_in_problem(state):
        raise ValueError(problem)
    state["employee"]["session_groups"] = dict(shared.own(state)["groups"])
    return "You are signed in."


def open_application(state, name):
    if name not in state["applications"]:
        raise ValueError(f"there is no application {name}")
    if problem := shared.application_problem(state, name):
        raise ValueError(problem)
    return f"The {name} opens."


def connect_vpn(state):
    state["employee"]["vpn"] = True
    return "The VPN is connected."


def choose_new_password(state):
    account = shared.own(state)
    if not account["reset_link_sent"]:
        raise ValueError("you have no reset link")
    account.update(password_expired=False, reset_link_sent=False)
    return "Your password is changed."


def enrol_authenticator(state):
    account = shared.own(state)
    if account["authenticator"] is not None:
        raise ValueError("a device is already enrolled")
    account["authenticator"] = state["employee"]["phone"]
    return "Your phone is enrolled."


def take_course(state):
    shared.own(state)["course_up_to_date"] = True
    return "You have passed the course."
