"""Proving a set optimal for integer weights that have too many digits, from searches at rounded weights.

Let the members of S be rounded down to multiples of a unit, and the other vertices up. That only increases
w(T) - w(S) for every set T. So if S is optimal at the rounded weights, it is optimal at the exact ones.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.methods.base import Incumbent
lazy from isampler.methods.maximum.milp import MAX_COEFFICIENT, MAX_TOTAL_WEIGHT

MAX_ROUND_COUNT = 3  # at each unit
COEFFICIENT_MARGIN = 16  # reductions can increase the largest weight
ROUNDING_REASON = "rounding errors leave a gap between the bounds; round `weights` to fewer digits"


class Search(Protocol):
    """The interface of `MaximumSearch`."""

    method_names: dict[str, None]

    def solve(self) -> None: ...

    def get_incumbent(self) -> Incumbent: ...


class RoundedSearch:
    """The search at positive `weights` of any size, from `start`. `create_search` receives int64 weights.

    The first unit suits every method. If it fails and the total exceeds `max_total`, a finer one follows.
    """

    def __init__(
        self,
        weights: Array,
        max_total: int,
        create_search: Callable[[Array], Search],
        start: Incumbent | None = None,
    ) -> None:
        self.weights, self.create_search = weights.astype(object), create_search
        total, divisor = self.weights.sum(), math.gcd(*self.weights)
        min_unit = self.weights.max() * COEFFICIENT_MARGIN // MAX_COEFFICIENT
        units = [max(min_unit, 2 * total // MAX_TOTAL_WEIGHT), 2 * total // max_total]
        self.units = [max(unit + 1, divisor) for unit in (units if total > max_total else units[:1])]
        self.incumbent = start or Incumbent(np.zeros(len(weights), bool), total)
        self.method_names: dict[str, None] = {}

    def solve(self) -> None:
        """Raise UnprovenError if a set within the rounding error of the best one may outweigh it."""
        for unit in self.units:
            for _ in range(MAX_ROUND_COUNT):
                is_member = self.incumbent.is_member
                self._search_at_unit(unit)
                if self.weights[self.incumbent.is_member].sum() == self.incumbent.upper_bound:
                    return
                if self.incumbent.is_member is is_member:
                    break
        raise UnprovenError(ROUNDING_REASON)

    def get_incumbent(self) -> Incumbent:
        return self.incumbent

    def _search_at_unit(self, unit: int) -> None:
        """A member that rounds to 0 gets the weight 1, which only weakens the bound."""
        is_member, upper_bound = self.incumbent
        rounded = np.where(is_member, self.weights // unit, -(-self.weights // unit))
        search = self.create_search(np.maximum(rounded, 1).astype(np.int64))
        try:
            search.solve()
        finally:
            (is_found, rounded_bound), weight = search.get_incumbent(), self.weights[is_member].sum()
            upper_bound = min(upper_bound, weight + unit * (rounded_bound - rounded[is_member].sum()))
            is_member = is_found if self.weights[is_found].sum() > weight else is_member
            self.incumbent = Incumbent(is_member, upper_bound)
            self.method_names |= search.method_names
