"""The tools of the returns desk. Each changes `state` in place; an exception is a refusal.

They refuse only what the shop's system could not do. Keeping to the policy is the agent's job.
"""

from typing import Any, Literal

Json = dict[str, Any]


def get_order(state: Json, order_id: str) -> Json:
    """Look up an order: its status, address, items and days since delivery."""
    return _order(state, order_id)


def get_product(state: Json, product: str) -> Json:
    """Look up a product: its sizes in stock, and whether it is final sale."""
    if product not in state["products"]:
        raise ValueError(f"no product {product}")
    found: Json = state["products"][product]
    return found


def cancel_order(state: Json, order_id: str) -> Json:
    """Cancel a pending order and refund all of it."""
    order = _order(state, order_id, status="pending")
    order["status"] = "cancelled"
    return {"refund": sum(item["price"] for item in order["items"].values())}


def change_postcode(state: Json, order_id: str, postcode: str) -> str:
    """Send a pending order to the customer's address with another postcode."""
    _order(state, order_id, status="pending")["postcode"] = postcode
    return "changed"


def return_item(state: Json, order_id: str, product: str, refund_to: Literal["card", "store_credit"]) -> Json:
    """Take back one item of a delivered order and refund it."""
    item = _kept_item(state, order_id, product)
    item.update(status="returned", refund_to=refund_to)
    return {"refund": item["price"]}


def exchange_item(state: Json, order_id: str, product: str, size: str) -> str:
    """Swap one item of a delivered order for another size."""
    item = _kept_item(state, order_id, product)
    if size not in get_product(state, product)["in_stock"]:
        raise ValueError(f"size {size} is out of stock")
    item.update(status="exchanged", size=size)
    return "exchanged"


def transfer_to_human(state: Json, summary: str) -> str:
    """Hand the conversation to a person, with a summary of the request."""
    return "transferred"


def _order(state: Json, order_id: str, status: str | None = None) -> Json:
    if order_id not in state["orders"]:
        raise ValueError(f"no order {order_id}")
    order: Json = state["orders"][order_id]
    if status not in (None, order["status"]):
        raise ValueError(f"order {order_id} is {order['status']}, not {status}")
    return order


def _kept_item(state: Json, order_id: str, product: str) -> Json:
    item: Json | None = _order(state, order_id, status="delivered")["items"].get(product)
    if item is None or item["status"] != "kept":
        raise ValueError(f"order {order_id} has no {product} to take back")
    return item
