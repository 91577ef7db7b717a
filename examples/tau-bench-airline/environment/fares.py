"""Which flights run, and what a seat on them costs."""

from typing import Any, TypedDict

Json = dict[str, Any]
State = dict[str, dict[str, Json]]


class Leg(TypedDict):
    flight_number: str
    date: str


def runs_on(flight: Json, date: str) -> bool:
    return date in flight["dates"] and flight["dates"][date]["status"] == "available"


def offer(flight: Json, date: str) -> Json:
    """A flight with one day's status, seats and prices in place of all its days."""
    return {**{key: value for key, value in flight.items() if key != "dates"}, **flight["dates"][date]}


def priced(state: State, leg: Leg, cabin: str, seats: int) -> Json:
    """The leg as a reservation stores it. Raises ValueError if those seats cannot be had."""
    number, date = leg["flight_number"], leg["date"]
    if number not in state["flights"]:
        raise ValueError(f"flight {number} not found")
    flight = state["flights"][number]
    if date not in flight["dates"]:
        raise ValueError(f"flight {number} not found on date {date}")
    if not runs_on(flight, date):
        raise ValueError(f"flight {number} not available on date {date}")
    day = flight["dates"][date]
    if day["available_seats"][cabin] < seats:
        raise ValueError(f"not enough seats on flight {number}")
    return stored(leg, day["prices"][cabin], flight)


def stored(leg: Leg, price: int, route: Json) -> Json:
    return {**leg, "price": price, "origin": route["origin"], "destination": route["destination"]}
