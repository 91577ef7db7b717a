"""Pairing the items of two lists so that as much as possible agrees."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Trait = tuple[str, Hashable]
"""A place in an item, and the key of the value there. The key of a blank is None."""


def pair_up(expected: Sequence[Mapping[Trait, int]], given: Sequence[Iterable[Trait]]) -> dict[int, int]:
    """The given item for each expected one, by the greatest total weight of shared traits.

    `given` has no blank traits. Items that agree only in their blanks are not paired.
    """
    holders: defaultdict[Trait, list[int]] = defaultdict(list)
    fillers: defaultdict[str, list[int]] = defaultdict(list)
    for column, traits in enumerate(given):
        for trait in traits:
            holders[trait].append(column)
            fillers[trait[0]].append(column)
    holding = {trait: np.array(columns) for trait, columns in holders.items()}
    filling = {place: np.array(columns) for place, columns in fillers.items()}
    shared, blank = np.zeros((2, len(expected), len(given)))
    for row, weights in enumerate(expected):
        for (place, key), weight in weights.items():
            if key is None:
                blank[row] += weight
                if place in filling:
                    blank[row, filling[place]] -= weight
            elif (place, key) in holding:
                shared[row, holding[place, key]] += weight
    gains = np.where(shared > 0, shared + blank, 0)
    if len(expected) <= len(given):
        pairs = best_assignment(gains)
    else:
        pairs = {row: column for column, row in best_assignment(gains.T).items()}
    return {row: column for row, column in pairs.items() if gains[row, column] > 0}


def best_assignment(gains: NDArray[np.float64]) -> dict[int, int]:
    """The Hungarian method by shortest paths, for no more rows than columns."""
    rows, columns = gains.shape
    row_price, column_price = np.zeros(rows), np.zeros(columns)
    owner = np.full(columns, -1)
    taken: dict[int, int] = {}
    for start in range(rows):
        distance, reached_from = np.full(columns, np.inf), np.zeros(columns, dtype=int)
        unseen = np.ones(columns, dtype=bool)
        row, lowest = start, 0.0
        while row >= 0:
            through = lowest - gains[row] - row_price[row] - column_price
            shorter = unseen & (through < distance)
            distance[shorter], reached_from[shorter] = through[shorter], row
            lowest = distance[unseen].min()
            nearest = np.flatnonzero(unseen & (distance == lowest))
            # Among equals a free column ends the search, which keeps lists of look-alikes quick.
            column = int(nearest[owner[nearest].argmin()])
            unseen[column], row = False, int(owner[column])
        passed = ~unseen & (owner >= 0)
        row_price[start] += lowest
        row_price[owner[passed]] += lowest - distance[passed]
        column_price[passed] -= lowest - distance[passed]
        while column >= 0:
            row = owner[column] = int(reached_from[column])
            taken[row], column = column, taken.get(row, -1)
    return taken
