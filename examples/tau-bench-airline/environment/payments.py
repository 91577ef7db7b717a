"""Taking money. Each function checks everything before it changes anything."""

from typing import TypedDict

from fares import Json, State


class Payment(TypedDict):
    payment_id: str
    amount: float


def pay_for_booking(user: Json, payments: list[Payment], total: int) -> None:
    methods = user["payment_methods"]
    for payment in payments:
        method = methods.get(payment["payment_id"])
        if method is None:
            raise ValueError(f"payment method {payment['payment_id']} not found")
        if method["source"] in ("gift_card", "certificate") and method["amount"] < payment["amount"]:
            raise ValueError(f"not enough balance in payment method {payment['payment_id']}")
    paid = sum(payment["amount"] for payment in payments)
    if paid != total:
        raise ValueError(f"payment amount does not add up, total price is {total}, but paid {paid}")

    for payment, method in [(payment, methods[payment["payment_id"]]) for payment in payments]:
        if method["source"] == "gift_card":
            method["amount"] -= payment["amount"]
        elif method["source"] == "certificate":
            methods.pop(payment["payment_id"], None)


def pay_for_change(state: State, reservation: Json, payment_id: str, amount: int) -> None:
    """A negative amount is a refund."""
    method = state["users"][reservation["user_id"]]["payment_methods"].get(payment_id)
    if method is None:
        raise ValueError("payment method not found")
    if method["source"] == "certificate":
        raise ValueError("certificate cannot be used to update reservation")
    if method["source"] == "gift_card":
        if method["amount"] < amount:
            raise ValueError("gift card balance is not enough")
        method["amount"] -= amount
    if amount:
        reservation["payment_history"].append({"payment_id": payment_id, "amount": amount})
