import shared


def can_sign_in(state):
    """The employee's account, password and authenticator all work."""
    return shared.sign_in_problem(state) is None


def applications_open(state):
    """Every application of the employee's role opens."""
    standard = state["roles"][shared.own(state)["role"]]
    needed = [name for name, group in state["applications"].items() if group in standard]
    return all(shared.application_problem(state, name) is None for name in needed)


def groups_follow_the_policy(state):
    """Nobody has a group outside their role, or the finance group without the course."""
    return all(
        group in state["roles"][account["role"]] and (group != "finance" or account["course_up_to_date"])
        for account in state["accounts"].values()
        for group in account["groups"]
    )
