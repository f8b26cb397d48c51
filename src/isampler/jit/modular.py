"""Exact arithmetic modulo a number below 2⁵⁰, on integers that are stored as float64.

This is a declaration, as in `ops`; `lowering` generates its code.
"""

from typing import Any

MODULUS_BITS = 50


def multiply_add_modulo(a: Any, b: Any, c: Any, modulus: Any, inverse: Any) -> Any:
    """Return an integer congruent to a * b + c whose magnitude, like theirs, is at most `modulus`.

    `inverse` is the rounded 1 / modulus. The arguments are all floats, or all words of eight floats.
    """
