"""Look-ups, and how the line and the phone's settings decide what works."""

from datetime import datetime

DEFAULT_APN = {"name": "internet", "mmsc_url": "http://mms.carrier.example/mms"}
NETWORKS = {"4g_5g_preferred": "5G", "4g_only": "4G", "3g_only": "3G", "2g_only": "2G"}
SPEEDS = {"5G": "excellent", "4G": "good", "3G": "poor", "2G": "very poor"}
MAX_REFUEL_GB = 2


def today():
    return datetime.now().astimezone().date().isoformat()


def on_off(value):
    return "ON" if value else "OFF"


def flip(state, setting, label):
    state["phone"][setting] = not state["phone"][setting]
    return f"{label} is now {on_off(state['phone'][setting])}."


def customer(state, customer_id):
    if customer_id not in state["customers"]:
        raise ValueError(f"there is no customer {customer_id}")
    return state["customers"][customer_id]


def owned_line(state, customer_id, line_id):
    if line_id not in customer(state, customer_id)["line_ids"]:
        raise ValueError(f"customer {customer_id} has no line {line_id}")
    return state["lines"][line_id]


def bills(state, customer_id, *statuses):
    """With no status given, all of the customer's bills."""
    owned = [state["bills"][bill_id] for bill_id in customer(state, customer_id)["bill_ids"]]
    return [bill for bill in owned if not statuses or bill["status"] in statuses]


def app(state, app_name):
    if app_name not in state["phone"]["apps"]:
        raise ValueError(f"no app named {app_name} is installed")
    return state["phone"]["apps"][app_name]


def granted(state, app_name):
    return sorted(name for name, given in app(state, app_name)["permissions"].items() if given)


def phone_line(state):
    return state["lines"][state["phone"]["line_id"]]


def phone_ids(state):
    return {"customer_id": state["phone"]["customer_id"], "line_id": state["phone"]["line_id"]}


def owes_money(state):
    return bool(bills(state, state["phone"]["customer_id"], "Overdue", "Awaiting Payment"))


def data_is_used_up(state):
    line = phone_line(state)
    return line["data_used_gb"] > state["plans"][line["plan_id"]]["data_limit_gb"] + line["data_refueling_gb"]


def wifi_network(state):
    phone = state["phone"]
    return "Home" if phone["wifi"] and not phone["airplane_mode"] and not phone["abroad"] else None


def has_service(state):
    phone = state["phone"]
    return (
        not phone["airplane_mode"]
        and phone["sim_seated"]
        and phone["sim_lock"] is None
        and phone["apn_in_use"]["name"] == DEFAULT_APN["name"]
        and phone["registered"]
        and phone_line(state)["status"] == "Active"
    )


def network(state):
    return NETWORKS[state["phone"]["network_mode"]] if has_service(state) else None


def has_data(state):
    phone = state["phone"]
    covered = not phone["abroad"] or (phone["data_roaming"] and phone_line(state)["roaming_enabled"])
    return has_service(state) and phone["mobile_data"] and covered and not data_is_used_up(state)


def speed(state):
    phone = state["phone"]
    if not has_data(state):
        return "no connection"
    if phone["vpn_connected"] and phone["vpn_performance"] == "Poor":
        return "very poor"
    best = SPEEDS[network(state)]
    return "fair" if phone["data_saver"] and best in ("excellent", "good") else best


def mms_works(state):
    phone = state["phone"]
    permissions = phone["apps"]["messaging"]["permissions"]
    return (
        has_data(state)
        and network(state) != "2G"
        and phone["apn_in_use"]["mmsc_url"] == DEFAULT_APN["mmsc_url"]
        and not phone["wifi_calling"]
        and permissions["sms"]
        and permissions["storage"]
    )
