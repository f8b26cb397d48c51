"""Cutset conditioning: deciding a few vertices first, so that one count becomes many independent ones.

A *slice* includes an independent subset of the cutset. It counts the graph without the cutset and without the
neighbors of that subset, in the elimination order of the full graph.
"""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph, concatenate_ranges
from isampler.methods.base import ResourceLimits
from isampler.methods.exact.contraction import Contraction, build_contraction
from isampler.methods.exact.kernels.circuit import CircuitLimits
from isampler.runtime.cancellation import CancellationToken

MAX_CANDIDATE_COUNT = 4  # for each vertex of the cutset
CUTSET_SEARCH_FRACTION = 0.01  # of the time of a pass, which measuring the candidates may take
TIME_PROBE_COUNT, SIZE_PROBE_COUNT = 6, 24
MAX_CUTSET_SIZE = 40
# Unless the memory requires it, no slice is split below this time, or this multiple of its build time.
MIN_SLICE_SECONDS, MIN_BUILD_RATIO = 0.06, 20


class Slice(NamedTuple):
    order: Array  # the undecided vertices
    included: tuple[int, ...] = ()

    def split(self, graph: Graph, vertex: int) -> list[Slice]:
        """Return the slices that exclude and include `vertex`, or only this one if it is already decided."""
        order = self.order[self.order != vertex]
        if len(order) == len(self.order):
            return [self]
        non_neighbors = order[~np.isin(order, graph.get_neighbors(vertex), kind="table")]
        return [Slice(order, self.included), Slice(non_neighbors, (*self.included, vertex))]


class Split(NamedTuple):
    """Deciding `vertex` multiplies the time by `cost_ratio`. `included_fraction` is the second slice's."""

    vertex: int
    excluded: Contraction
    cost_ratio: float
    included_fraction: float


@dataclass(frozen=True, eq=False)
class Slicing:
    """`largest` is the slice that includes no vertex. `pass_seconds` and `slice_count` are estimates."""

    order: Array
    largest: Contraction
    pass_seconds: float  # over all slices
    cutset: tuple[int, ...] = ()
    slice_count: float = 1

    def iter_slices(self) -> Iterator[Slice]:
        pending = [(Slice(self.order), 0)]
        while pending:
            subproblem, depth = pending.pop()
            if depth == len(self.cutset):
                yield subproblem
            else:
                children = subproblem.split(self.largest.workload.graph, self.cutset[depth])
                pending += [(child, depth + 1) for child in reversed(children)]

    def build_slice(self, subproblem: Slice, token: CancellationToken) -> Contraction:
        """A slice's bags are no larger than those of the full graph, but its diagrams may be."""
        order, max_nodes = subproblem.order, self.largest.node_count
        contraction = self.largest if np.array_equal(order, self.largest.order) else None
        while not contraction or math.isinf(contraction.pass_seconds):
            max_nodes *= 4
            contraction = build_contraction(self.largest.workload, order, CircuitLimits(max_nodes), token)
            assert contraction
        return contraction

    def find_best_split(self, parent: Contraction, token: CancellationToken) -> Split:
        """Return the split, among the best-ranked vertices, that saves the most memory for the least time."""
        count, splits = int(CUTSET_SEARCH_FRACTION * self.pass_seconds / (2 * parent.build_seconds)), []
        for vertex in _rank_cutset_candidates(parent)[: min(max(count, 1), MAX_CANDIDATE_COUNT)].tolist():
            children = Slice(parent.order).split(parent.workload.graph, vertex)
            excluded, included = (self.build_slice(child, token) for child in children)
            included_seconds = _predict_seconds(included)
            total = _predict_seconds(excluded) + included_seconds
            splits.append(Split(vertex, excluded, total / _predict_seconds(parent), included_seconds / total))
        return min(splits, key=lambda split: split.cost_ratio * math.sqrt(split.excluded.word_count))

    def extend_cutset(self, limits: ResourceLimits, max_ratio: float, token: CancellationToken) -> Slicing:
        """Add vertices until the slices fit `limits.max_bytes`, or a pass exceeds `limits.max_seconds`.

        Then continue while the slices are slow, and each vertex multiplies the time by at most `max_ratio`.
        """
        slicing, fractions, max_size = self, [], min(MAX_CUTSET_SIZE, len(self.order))
        while len(slicing.cutset) < max_size and slicing.pass_seconds <= limits.max_seconds:
            largest, fits = slicing.largest, slicing.largest.peak_bytes <= limits.max_bytes
            min_seconds = max(MIN_SLICE_SECONDS, MIN_BUILD_RATIO * largest.build_seconds)
            if fits and (not max_ratio or largest.pass_seconds < min_seconds):
                break
            if 8 * largest.word_count < largest.fixed_bytes // 8:
                break  # the tables are a small part of the memory, and only they would shrink
            vertex, excluded, ratio, fraction = slicing.find_best_split(largest, token)
            if fits and ratio > max_ratio:
                break
            slicing = Slicing(self.order, excluded, slicing.pass_seconds * ratio, (*slicing.cutset, vertex))
            fractions.append(fraction)
        if not slicing.cutset:
            return self
        count = sum(weight for _, weight in slicing._sample_slices([0.5] * len(fractions), SIZE_PROBE_COUNT))
        if slicing.pass_seconds > limits.max_seconds:
            return replace(slicing, slice_count=count)
        probes = slicing._sample_slices(fractions, TIME_PROBE_COUNT)
        total = sum(weight * _predict_seconds(slicing.build_slice(probe, token)) for probe, weight in probes)
        total = max(total, slicing.largest.pass_seconds)
        return replace(slicing, slice_count=max(count, 2), pass_seconds=total)

    def _sample_slices(self, probabilities: list[float], probe_count: int) -> Iterator[tuple[Slice, float]]:
        """Yield random slices and their weights in Knuth's estimator. `probabilities` are of inclusion."""
        rng = random.Random(0)
        for _ in range(probe_count):
            subproblem, weight = Slice(self.order), 1 / probe_count
            for vertex, probability in zip(self.cutset, probabilities, strict=True):
                if len(children := subproblem.split(self.largest.workload.graph, vertex)) > 1:
                    is_included = rng.random() < probability
                    subproblem = children[is_included]
                    weight /= probability if is_included else 1 - probability
            yield subproblem, weight


def _predict_seconds(contraction: Contraction) -> float:
    return contraction.pass_seconds + contraction.build_seconds


def _rank_cutset_candidates(contraction: Contraction) -> Array:
    """Return all vertices, starting with those in the scopes of large tables and the bags of slow joins."""
    joins, sizes = contraction.joins, contraction.joins["bag_size"]
    slots = concatenate_ranges(joins["bag_start"], sizes)
    is_in_scope = slots >= np.repeat(joins["bag_start"] + joins["summed_count"], sizes)
    squares = (joins["entry_count"] / joins["entry_count"].max()) ** 2
    scores = np.repeat(squares / squares.sum(), sizes) * is_in_scope
    scores += np.repeat(contraction.join_seconds / contraction.pass_seconds, sizes)
    return contraction.order[np.argsort(-np.bincount(contraction.circuit.bags[slots], scores), kind="stable")]
