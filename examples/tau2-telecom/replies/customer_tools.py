"""What the customer's phone does."""

import shared


def check_status_bar(state):
    phone, network, wifi = state["phone"], shared.network(state), shared.wifi_network(state)
    icons = {
        "Airplane Mode": phone["airplane_mode"],
        f"Signal: excellent, {network}" if network else "No Signal": True,
        "Data Enabled" if phone["mobile_data"] else "Data Disabled": True,
        "Data Saver": phone["data_saver"],
        f"Wi-Fi: {wifi or 'not connected'}": phone["wifi"],
        "VPN Connected": phone["vpn_connected"],
        f"Battery {phone['battery_percent']}%": True,
    }
    return " | ".join(icon for icon, shown in icons.items() if shown)


def check_network_status(state):
    phone = state["phone"]
    return {
        "airplane_mode": shared.on_off(phone["airplane_mode"]),
        "signal": "excellent" if shared.has_service(state) else "none",
        "network_type": shared.network(state),
        "mobile_data": shared.on_off(phone["mobile_data"]),
        "data_roaming": shared.on_off(phone["data_roaming"]),
        "wifi": shared.on_off(phone["wifi"]),
    }


def check_network_mode_preference(state):
    mode = state["phone"]["network_mode"]
    return f"The network mode is {mode} ({shared.NETWORKS[mode]})."


def set_network_mode_preference(state, mode):
    if mode not in shared.NETWORKS:
        raise ValueError(f"the modes are {', '.join(shared.NETWORKS)}")
    state["phone"]["network_mode"] = mode
    return f"The network mode is now {mode}."


def run_speed_test(state):
    return f"Speed test: {shared.speed(state)}."


def toggle_airplane_mode(state):
    return shared.flip(state, "airplane_mode", "Airplane Mode")


def check_sim_status(state):
    phone = state["phone"]
    if not phone["sim_seated"]:
        return "SIM: Missing"
    return f"SIM: Locked ({phone['sim_lock']})" if phone["sim_lock"] else "SIM: Active"


def reseat_sim_card(state):
    state["phone"]["sim_seated"] = True
    return "The SIM card is back in its tray."


def toggle_data(state):
    return shared.flip(state, "mobile_data", "Mobile data")


def toggle_roaming(state):
    return shared.flip(state, "data_roaming", "Data Roaming")


def check_data_restriction_status(state):
    return f"Data Saver mode is {shared.on_off(state['phone']['data_saver'])}."


def toggle_data_saver_mode(state):
    return shared.flip(state, "data_saver", "Data Saver mode")


def check_apn_settings(state):
    phone = state["phone"]
    saved = phone["apn_saved"]
    return {
        "apn_name": saved["name"],
        "status": "Correct" if saved["name"] == shared.DEFAULT_APN["name"] else "Incorrect",
        "mmsc_url": saved["mmsc_url"] or "not set",
        "restart_needed": saved != phone["apn_in_use"],
    }


def set_apn_settings(state, apn_settings):
    words = apn_settings.split()
    if len(words) not in (1, 2):
        raise ValueError("give the APN's name, and after a space its MMSC URL if that is to change")
    state["phone"]["apn_saved"].update(zip(("name", "mmsc_url"), words, strict=False))
    return "The APN settings are saved, and apply after a restart."


def reset_apn_settings(state):
    state["phone"]["apn_saved"].update(shared.DEFAULT_APN)
    return "The default APN settings are saved, and apply after a restart."


def check_wifi_status(state):
    network = shared.wifi_network(state)
    return {
        "wifi": shared.on_off(state["phone"]["wifi"]),
        "network": network,
        "signal": "good" if network else "none",
    }


def toggle_wifi(state):
    return shared.flip(state, "wifi", "Wi-Fi")


def check_wifi_calling_status(state):
    return f"Wi-Fi Calling is {shared.on_off(state['phone']['wifi_calling'])}."


def toggle_wifi_calling(state):
    return shared.flip(state, "wifi_calling", "Wi-Fi Calling")


def check_vpn_status(state):
    phone = state["phone"]
    if not phone["vpn_connected"]:
        return "VPN is OFF."
    return f"VPN is ON and connected. Performance: {phone['vpn_performance']}."


def connect_vpn(state):
    state["phone"]["vpn_connected"] = True
    return "The VPN is connected."


def disconnect_vpn(state):
    state["phone"]["vpn_connected"] = False
    return "The VPN is disconnected."


def check_installed_apps(state):
    return sorted(state["phone"]["apps"])


def check_app_status(state, app_name):
    return {
        "app": app_name,
        "permissions": shared.granted(state, app_name),
        "background_data": shared.app(state, app_name)["background_data"]
        and not state["phone"]["data_saver"],
    }


def check_app_permissions(state, app_name):
    return {"app": app_name, "granted": shared.granted(state, app_name)}


def grant_app_permission(state, app_name, permission):
    permissions = shared.app(state, app_name)["permissions"]
    if permission not in permissions:
        raise ValueError(f"the permissions are {', '.join(sorted(permissions))}")
    permissions[permission] = True
    return f"{app_name} now has the permission {permission}."


def can_send_mms(state):
    return "An MMS can be sent." if shared.mms_works(state) else "An MMS cannot be sent."


def reboot_device(state):
    phone = state["phone"]
    phone["apn_in_use"].update(phone["apn_saved"])
    phone["registered"] = shared.phone_line(state)["status"] == "Active"
    return "The phone has restarted."


def check_payment_request(state):
    waiting = shared.bills(state, state["phone"]["customer_id"], "Awaiting Payment")
    if not waiting:
        return "You have no payment request."
    return f"You are asked to pay ${waiting[0]['total_due']:.2f} for bill {waiting[0]['bill_id']}."


def make_payment(state):
    waiting = shared.bills(state, state["phone"]["customer_id"], "Awaiting Payment")
    if not waiting:
        raise ValueError("you have no payment request")
    bill = waiting[0]
    bill.update(status="Paid", amount_paid=bill["amount_paid"] + bill["total_due"])
    return f"You have paid ${bill['total_due']:.2f} for bill {bill['bill_id']}."
