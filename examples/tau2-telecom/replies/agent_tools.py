"""What the carrier's system does. What the policy lets the agent do is in allowed.py."""

import shared


def get_customer_by_phone(state, phone_number):
    for customer in state["customers"].values():
        numbers = [state["lines"][line_id]["phone_number"] for line_id in customer["line_ids"]]
        if phone_number in (customer["phone_number"], *numbers):
            return customer
    return None


def get_customer_by_id(state, customer_id):
    return state["customers"].get(customer_id)


def get_customer_by_name(state, full_name, dob):
    return [
        customer
        for customer in state["customers"].values()
        if customer["full_name"].casefold() == full_name.casefold() and customer["date_of_birth"] == dob
    ]


def get_details_by_id(state, id):  # noqa: A002
    for table in ("customers", "lines", "devices", "bills", "plans"):
        if id in state[table]:
            return state[table][id]
    raise ValueError(f"nothing has the ID {id}")


def suspend_line(state, customer_id, line_id, reason):
    line = shared.owned_line(state, customer_id, line_id)
    if line["status"] != "Active":
        raise ValueError(f"line {line_id} is {line['status']}, and only an active line can be suspended")
    line.update(status="Suspended", suspension_start_date=shared.today())
    if line_id == state["phone"]["line_id"]:
        state["phone"]["registered"] = False
    return {"success": True, "message": f"Line suspended: {reason}", "line": line}


def resume_line(state, customer_id, line_id):
    line = shared.owned_line(state, customer_id, line_id)
    if line["status"] not in ("Suspended", "Pending Activation"):
        raise ValueError(f"line {line_id} is {line['status']}, so there is nothing to resume")
    line.update(status="Active", suspension_start_date=None)
    return {"success": True, "message": "Line resumed.", "line": line}


def get_bills_for_customer(state, customer_id, limit=12):
    if limit < 1:
        raise ValueError("the limit must be at least 1")
    return sorted(shared.bills(state, customer_id), key=lambda bill: bill["issue_date"], reverse=True)[:limit]


def send_payment_request(state, customer_id, bill_id):
    if bill_id not in shared.customer(state, customer_id)["bill_ids"]:
        raise ValueError(f"customer {customer_id} has no bill {bill_id}")
    for waiting in shared.bills(state, customer_id, "Awaiting Payment"):
        if waiting["bill_id"] != bill_id:
            raise ValueError(f"bill {waiting['bill_id']} already waits for payment")
    state["bills"][bill_id]["status"] = "Awaiting Payment"
    return f"The customer has been asked to pay bill {bill_id}."


def get_data_usage(state, customer_id, line_id):
    import calendar

    line = shared.owned_line(state, customer_id, line_id)
    year, month, _ = map(int, shared.today().split("-"))
    return {
        "line_id": line_id,
        "data_used_gb": line["data_used_gb"],
        "data_refueling_gb": line["data_refueling_gb"],
        "data_limit_gb": state["plans"][line["plan_id"]]["data_limit_gb"],
        "cycle_end_date": f"{year}-{month:02}-{calendar.monthrange(year, month)[1]}",
    }


def enable_roaming(state, customer_id, line_id):
    shared.owned_line(state, customer_id, line_id)["roaming_enabled"] = True
    return f"Roaming is enabled on line {line_id}."


def disable_roaming(state, customer_id, line_id):
    shared.owned_line(state, customer_id, line_id)["roaming_enabled"] = False
    return f"Roaming is disabled on line {line_id}."


def transfer_to_human_agents(state, summary):
    return "The customer has been transferred."


def refuel_data(state, customer_id, line_id, gb_amount):
    line = shared.owned_line(state, customer_id, line_id)
    if line["status"] != "Active":
        raise ValueError(f"line {line_id} is {line['status']}, and only an active line can be refueled")
    if gb_amount <= 0:
        raise ValueError("the amount must be above zero")
    drafts = shared.bills(state, customer_id, "Draft")
    if not drafts:
        raise ValueError(f"customer {customer_id} has no open bill to charge")
    charge = round(gb_amount * state["plans"][line["plan_id"]]["refueling_price_per_gb"], 2)
    line["data_refueling_gb"] += gb_amount
    drafts[0]["line_items"].append({"description": f"{gb_amount:g} GB for {line_id}", "amount": charge})
    drafts[0]["total_due"] = round(drafts[0]["total_due"] + charge, 2)
    return {"success": True, "message": f"Added {gb_amount:g} GB.", "charge": charge, "line": line}
