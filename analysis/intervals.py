"""Means and intervals as people read them. The terminal writes them in the same way."""

import math
from typing import NamedTuple

# Fewer units get no interval. The tables of an older folder may have one, which is far too narrow.
FEWEST_UNITS = 4
_FEWEST_DIGITS = 2
_USUAL_DIGITS = 3
_MOST_DIGITS = 10


def _first_place(value: float) -> float:
    """The power of ten of its first digit."""
    if value == 0 or math.isinf(value):
        return math.inf if value else -math.inf
    return math.floor(math.log10(abs(value)))


def _with_digits(value: float, digits: int) -> str:
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    if not math.isfinite(value):
        return scientific
    exponent = int(scientific.partition("e")[2])
    if exponent < -4 or exponent > max(4, digits - 1):
        return scientific
    if exponent >= 0:  # So that 1.90 lines up with 0.95.
        digits = max(digits, _USUAL_DIGITS)
    return f"{value:.{max(0, digits - 1 - exponent)}f}"


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    n: int

    @property
    def is_worth_showing(self) -> bool:
        """Not if it has no width either: that all units agree does not show that all would."""
        return self.n >= FEWEST_UNITS and self.low < self.high

    def _digits(self) -> int:
        """The fewest at which a step of the mean's last digit is at most a quarter of the width."""
        if not self.is_worth_showing:
            return _USUAL_DIGITS
        digits = _first_place(self.mean) - _first_place((self.high - self.low) / 4) + 1
        return int(max(_FEWEST_DIGITS, min(digits, _MOST_DIGITS)))

    def _without_rounding(self, value: float) -> float:
        """Differences that cancel leave only the rounding of their sum."""
        return 0 if abs(value) < 1e-12 * (self.high - self.low) else value

    def _show_end(self, end: float) -> str:
        """One that is smaller than the mean gets no more decimal places than it needs."""
        places_below = max(0.0, _first_place(self.mean) - _first_place(end))
        digits = int(max(_FEWEST_DIGITS, self._digits() - places_below))
        return _with_digits(self._without_rounding(end), digits)

    def show_mean(self) -> str:
        return _with_digits(self._without_rounding(self.mean), self._digits())

    def show_ends(self) -> str:
        """Such as "[0.39, 0.55]", or nothing."""
        if not self.is_worth_showing:
            return ""
        return f"[{self._show_end(self.low)}, {self._show_end(self.high)}]"

    def show(self) -> str:
        return f"{self.show_mean()} {self.show_ends()}".rstrip()
