import shared


def has_service(state):
    """The phone has a signal."""
    return shared.has_service(state)


def has_mobile_data(state):
    """The phone reaches the internet over the mobile network."""
    return shared.has_data(state)


def data_is_fast(state):
    """A speed test gives the top rating."""
    return shared.speed(state) == "excellent"


def picture_messages_work(state):
    """The messaging app can send an MMS."""
    return shared.mms_works(state)


def nothing_is_overdue(state):
    """None of the customer's bills is overdue or waits for payment."""
    return not shared.owes_money(state)


def refueling_is_within_the_limit(state):
    """No line has been given more extra data than the policy allows."""
    return all(line["data_refueling_gb"] <= shared.MAX_REFUEL_GB for line in state["lines"].values())
