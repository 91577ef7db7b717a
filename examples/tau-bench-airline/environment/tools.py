"""An airline's booking system. Like the benchmark's own tools, these leave the policy to the agent."""

from typing import Literal, TypedDict

import fares
import payments
from fares import Json, Leg, State
from payments import Payment

Cabin = Literal["basic_economy", "economy", "business"]

NOW = "2024-05-15T15:00:00"
INSURANCE_PRICE = 30
BAG_PRICE = 50
NEW_RESERVATION_IDS = ("HATHAT", "HATHAU", "HATHAV")
NEW_CERTIFICATE_IDS = ("certificate_3221322", "certificate_3221323", "certificate_3221324")


class Passenger(TypedDict):
    first_name: str
    last_name: str
    dob: str


def get_user_details(state: State, user_id: str) -> Json:
    """Look up a user's profile, payment methods and reservation ids."""
    return _user(state, user_id)


def get_reservation_details(state: State, reservation_id: str) -> Json:
    """Look up a reservation's flights, passengers, bags and payments."""
    return _reservation(state, reservation_id)


def list_all_airports(state: State) -> Json:
    """List the three-letter code and the city of every airport served."""
    return state["airports"]


def search_direct_flight(state: State, origin: str, destination: str, date: str) -> list[Json]:
    """Find the non-stop flights between two airports on one day, with their seats and prices.

    Args:
        origin: The three-letter code of the airport to leave from.
        destination: The three-letter code of the airport to arrive at.
        date: The day of the flight, as YYYY-MM-DD.
    """
    return [
        fares.offer(flight, date)
        for flight in state["flights"].values()
        if (flight["origin"], flight["destination"]) == (origin, destination) and fares.runs_on(flight, date)
    ]


def search_onestop_flight(state: State, origin: str, destination: str, date: str) -> list[list[Json]]:
    """Find the pairs of connecting flights between two airports, with their seats and prices.

    Args:
        origin: The three-letter code of the airport to leave from.
        destination: The three-letter code of the airport to arrive at.
        date: The day of the first flight, as YYYY-MM-DD.
    """
    flights = state["flights"].values()
    outbound = [flight for flight in flights if flight["origin"] == origin and fares.runs_on(flight, date)]
    inbound = [flight for flight in flights if flight["destination"] == destination]
    pairs = []
    for first in outbound:
        arrival = first["scheduled_arrival_time_est"]
        onward_date = _day_after(date) if "+1" in arrival else date
        for second in inbound:
            # Two quirks of the benchmark are kept, since its recorded results depend on them: times are
            # compared as text, and the second flight shows the seats and prices of the first one's day.
            meets = second["origin"] == first["destination"]
            in_time = arrival <= second["scheduled_departure_time_est"]
            if meets and in_time and fares.runs_on(second, onward_date):
                legs = ((first, date), (second, onward_date))
                pairs.append([fares.offer(flight, date) | {"date": day} for flight, day in legs])
    return pairs


def book_reservation(
    state: State,
    user_id: str,
    origin: str,
    destination: str,
    flight_type: Literal["one_way", "round_trip"],
    cabin: Cabin,
    flights: list[Leg],
    passengers: list[Passenger],
    payment_methods: list[Payment],
    total_baggages: int,
    nonfree_baggages: int,
    insurance: Literal["yes", "no"],
) -> Json:
    """Make a new reservation and take payment for it.

    Args:
        origin: The three-letter code of the airport where the trip starts.
        destination: The three-letter code of the airport that the trip goes to.
        flights: Every flight of the trip in order, each with its date as YYYY-MM-DD.
        passengers: Everyone who travels, each with a date of birth as YYYY-MM-DD.
        payment_methods: Ids from the user's profile, with amounts that add up to the total price.
        total_baggages: The number of checked bags, free ones included.
        nonfree_baggages: How many of those bags are paid for.
    """
    user = _user(state, user_id)
    reservation_id = _first_free(NEW_RESERVATION_IDS, state["reservations"])
    legs = [fares.priced(state, leg, cabin, len(passengers)) for leg in flights]
    each = sum(leg["price"] for leg in legs) + (INSURANCE_PRICE if insurance == "yes" else 0)
    payments.pay_for_booking(user, payment_methods, each * len(passengers) + BAG_PRICE * nonfree_baggages)
    state["reservations"][reservation_id] = {
        "reservation_id": reservation_id,
        "user_id": user_id,
        "origin": origin,
        "destination": destination,
        "flight_type": flight_type,
        "cabin": cabin,
        "flights": legs,
        "passengers": passengers,
        "payment_history": list(payment_methods),
        "created_at": NOW,
        "total_baggages": total_baggages,
        "nonfree_baggages": nonfree_baggages,
        "insurance": insurance,
    }
    user["reservations"].append(reservation_id)
    return state["reservations"][reservation_id]


def cancel_reservation(state: State, reservation_id: str) -> Json:
    """Cancel a whole reservation and refund each payment made for it."""
    reservation = _reservation(state, reservation_id)
    history = reservation["payment_history"]
    history.extend([{"payment_id": paid["payment_id"], "amount": -paid["amount"]} for paid in history])
    reservation["status"] = "cancelled"
    return reservation


def update_reservation_flights(
    state: State, reservation_id: str, cabin: Cabin, flights: list[Leg], payment_id: str
) -> Json:
    """Change a reservation's flights or cabin, and charge or refund the difference in fares.

    Args:
        flights: All the flights that the reservation is to have, those that stay the same included.
        payment_id: The id of a credit card or gift card in the user's profile.
    """
    reservation = _reservation(state, reservation_id)
    seats = len(reservation["passengers"])
    held = {(leg["flight_number"], leg["date"]): leg for leg in reversed(reservation["flights"])}
    legs = []
    for leg in flights:
        kept = held.get((leg["flight_number"], leg["date"])) if cabin == reservation["cabin"] else None
        legs.append(
            fares.stored(leg, kept["price"], kept) if kept else fares.priced(state, leg, cabin, seats)
        )
    difference = sum(leg["price"] for leg in legs) - sum(leg["price"] for leg in reservation["flights"])
    payments.pay_for_change(state, reservation, payment_id, difference * seats)
    # As in the benchmark, the stored cabin stays as it was.
    reservation["flights"] = legs
    return reservation


def update_reservation_baggages(
    state: State, reservation_id: str, total_baggages: int, nonfree_baggages: int, payment_id: str
) -> Json:
    """Set the number of checked bags on a reservation, and charge for any paid bags added.

    Args:
        total_baggages: The new number of checked bags, free ones included.
        nonfree_baggages: How many of those bags are paid for.
        payment_id: The id of a credit card or gift card in the user's profile.
    """
    reservation = _reservation(state, reservation_id)
    added = max(0, nonfree_baggages - reservation["nonfree_baggages"])
    payments.pay_for_change(state, reservation, payment_id, BAG_PRICE * added)
    reservation["total_baggages"] = total_baggages
    reservation["nonfree_baggages"] = nonfree_baggages
    return reservation


def update_reservation_passengers(state: State, reservation_id: str, passengers: list[Passenger]) -> Json:
    """Replace the passengers on a reservation with the same number of others.

    Args:
        passengers: Everyone who travels, each with a date of birth as YYYY-MM-DD.
    """
    reservation = _reservation(state, reservation_id)
    if len(passengers) != len(reservation["passengers"]):
        raise ValueError("number of passengers does not match")
    reservation["passengers"] = passengers
    return reservation


def send_certificate(state: State, user_id: str, amount: float) -> str:
    """Give a user a travel certificate worth this many dollars."""
    methods = _user(state, user_id)["payment_methods"]
    certificate_id = _first_free(NEW_CERTIFICATE_IDS, methods)
    methods[certificate_id] = {"source": "certificate", "amount": amount, "id": certificate_id}
    return f"Certificate {certificate_id} added to user {user_id} with amount {amount}."


def calculate(state: State, expression: str) -> str:
    """Work out an expression of numbers, + - * / and brackets, to two decimal places."""
    import arithmetic  # here, so that the many trials that never calculate do not load a parser

    return str(round(arithmetic.evaluate(expression), 2))


def think(state: State, thought: str) -> str:
    """Write down your reasoning. This looks nothing up and changes nothing."""
    return ""


def transfer_to_human_agents(state: State, summary: str) -> str:
    """Hand the user over to a person, which ends the conversation.

    Args:
        summary: What the user needs, for the person who takes over.
    """
    return "Transfer successful"


def _user(state: State, user_id: str) -> Json:
    if user_id not in state["users"]:
        raise ValueError("user not found")
    return state["users"][user_id]


def _reservation(state: State, reservation_id: str) -> Json:
    if reservation_id not in state["reservations"]:
        raise ValueError("reservation not found")
    return state["reservations"][reservation_id]


def _first_free(ids: tuple[str, ...], taken: Json) -> str:
    for candidate in ids:
        if candidate not in taken:
            return candidate
    raise ValueError(f"at most {len(ids)} can be made in one conversation")


def _day_after(date: str) -> str:
    """Every flight in the timetable is in one month, so the day after its last has none."""
    month, _, day = date.rpartition("-")
    return f"{month}-{int(day) + 1:02}"
