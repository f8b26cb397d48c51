"""The values that options take. This module imports none of the code behind them, so `--help` is fast."""

from typing import Literal, get_args

CountMethod = Literal["auto", "exact", "truncated", "anneal", "relaxed", "edges"]
SampleMethod = Literal["auto", "exact", "coupling", "truncated", "relaxed"]
MixingMethod = Literal["auto", "exact", "coupling"]
Bound = Literal["tight", "median", "chernoff"]
Chain = Literal["glauber", "toggle", "metropolis", "swap"]
Loops = Literal["drop", "forbid"]

COUNT_METHODS: tuple[CountMethod, ...] = get_args(CountMethod)
SAMPLE_METHODS: tuple[SampleMethod, ...] = get_args(SampleMethod)
BOUNDS: tuple[Bound, ...] = get_args(Bound)
CHAINS: tuple[Chain, ...] = get_args(Chain)
