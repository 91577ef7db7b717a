"""For each tool that writes, the calls that the policy permits in a state. The search chooses among them."""

import shared


def suspend_line(state):
    line = shared.phone_line(state)
    has_cause = shared.owes_money(state) or line["contract_end_date"] < shared.today()
    if line["status"] != "Active" or not has_cause:
        return []
    return [shared.phone_ids(state) | {"reason": "An unpaid bill or an ended contract"}]


def resume_line(state):
    line = shared.phone_line(state)
    if (
        line["status"] != "Suspended"
        or shared.owes_money(state)
        or line["contract_end_date"] < shared.today()
    ):
        return []
    return [shared.phone_ids(state)]


def send_payment_request(state):
    customer_id = state["phone"]["customer_id"]
    overdue = shared.bills(state, customer_id, "Overdue")
    return [{"customer_id": customer_id, "bill_id": bill["bill_id"]} for bill in overdue]


def enable_roaming(state):
    return [shared.phone_ids(state)] if state["phone"]["abroad"] else []


def disable_roaming(state):
    return [] if state["phone"]["abroad"] else [shared.phone_ids(state)]


def refuel_data(state):
    if not shared.data_is_used_up(state):
        return []
    room = shared.MAX_REFUEL_GB - shared.phone_line(state)["data_refueling_gb"]
    return [shared.phone_ids(state) | {"gb_amount": amount} for amount in (2, 1) if amount <= room]


def set_network_mode_preference(state):
    return [{"mode": "4g_5g_preferred"}, {"mode": "4g_only"}]


def set_apn_settings(state):
    # The documents give no values to type in, and the agent may not make any up.
    return []


def grant_app_permission(state):
    return [{"app_name": "messaging", "permission": permission} for permission in ("sms", "storage")]


def toggle_airplane_mode(state):
    return [{}]


def reseat_sim_card(state):
    return [{}]


def toggle_data(state):
    return [{}]


def toggle_roaming(state):
    return [{}]


def toggle_data_saver_mode(state):
    return [{}]


def reset_apn_settings(state):
    return [{}]


def toggle_wifi(state):
    # No procedure in the manual calls for it.
    return []


def toggle_wifi_calling(state):
    return [{}]


def connect_vpn(state):
    # No procedure in the manual calls for it.
    return []


def disconnect_vpn(state):
    return [{}]


def reboot_device(state):
    return [{}]


def make_payment(state):
    return [{}]
