"""Orbits of the states under the automorphisms of the graph that preserve the fugacities.

An automorphism g preserves every power of the transition matrix: P^t(gx, gy) = P^t(x, y). The states of an
orbit are therefore equally far from stationarity at every time, and the row of one determines all others.

Automorphisms are proposed by color refinement with random individualization: if two trials end with the same
colors, matching their vertices by color is very likely an automorphism, and a few random automorphisms
generate the group. Each proposal is verified, so a missed one costs only time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from isampler.analysis.mixing.markov import Sparse
from isampler.arrays import Array
from isampler.graphs.model import Model

TRIAL_COUNT = 10
MAX_REFINEMENT_ROUNDS = 400  # in one trial


@dataclass(frozen=True)
class Orbits:
    """The states, reindexed so that weights ascend and each orbit is contiguous. New state i is `order[i]`.

    Orbit k is `range(offsets[k], offsets[k + 1])`, and its first state is its representative. Every other
    state x has `parents[x]` = (y, g), for an earlier state y and the index g of an automorphism with gx = y.
    """

    order: Array
    log_weights: Array
    offsets: Array
    parents: dict[int, tuple[int, int]]
    automorphisms: list[Array]

    def copy_rows(self, power: Array, start: int, end: int) -> None:
        """Fill `power[start:end, start:]` from the rows of the representatives."""
        for state in range(start, end):
            if state in self.parents:
                parent, index = self.parents[state]
                power[parent].take(self.automorphisms[index][start:], out=power[state, start:], mode="clip")


def find_orbits(model: Model, sets: Sparse, log_weights: Array) -> Orbits:
    """Find the orbits by breadth-first search. Row i of `sets` is the indicator vector of state i."""
    images = (_permute_states(model, sets, proposal) for proposal in propose_automorphisms(model, sets))
    automorphisms = [image for image in images if image is not None]
    inverses = [np.argsort(automorphism).tolist() for automorphism in automorphisms]
    queue: list[int] = []
    offsets, parents, visited, head = [], {}, set(), 0
    for representative in np.argsort(log_weights, kind="stable").tolist():
        if representative not in visited:
            offsets.append(len(queue))
            queue.append(representative)
            visited.add(representative)
        while head < len(queue):
            for index, inverse in enumerate(inverses):
                if (state := inverse[queue[head]]) not in visited:
                    parents[len(queue)] = head, index
                    queue.append(state)
                    visited.add(state)
            head += 1
    order, boundaries = np.array(queue), np.array([*offsets, len(queue)])
    log_weights = np.repeat(log_weights[order[offsets]], np.diff(boundaries))  # they differ only by rounding
    return Orbits(order, log_weights, boundaries, parents, [order.argsort()[g[order]] for g in automorphisms])


def _permute_states(model: Model, sets: Sparse, permutation: Array) -> Array | None:
    """Return each state's image under the vertex `permutation`, or None if that is not an automorphism."""
    permuted = sets[:, np.argsort(permutation)]
    keys = np.random.default_rng(0).integers(1 << 50, size=len(permutation))
    image = np.empty(sets.shape[0], np.int64)
    image[np.argsort(permuted @ keys)] = np.argsort(sets @ keys)
    has_equal_weights = np.array_equal(model.log_weights[permutation], model.log_weights)
    return image if has_equal_weights and not (sets[image] != permuted).nnz else None


def propose_automorphisms(model: Model, sets: Sparse) -> Iterator[Array]:
    """Yield vertex permutations that are likely to be automorphisms."""
    cooccurrence = (sets.T @ sets.astype(np.uint64)).tocsr()  # the number of sets that contain both vertices
    twins, generator = _label_twin_classes(model), np.random.default_rng(0)
    weight_hashes = _hash_words(model.log_weights.astype(np.float64).view(np.uint64))
    order_by_colors: dict[bytes, Array] = {}
    for _ in range(TRIAL_COUNT):
        # A random rank within each twin class individualizes all twins in one round.
        order, ranks = np.lexsort((generator.random(len(twins)), twins)), np.empty(len(twins), np.uint64)
        ranks[order] = np.arange(len(twins)) - twins[order].searchsorted(twins[order])
        colors = _refine_colors(weight_hashes + ranks, cooccurrence, generator)
        order = np.argsort(colors)
        first_order = order_by_colors.setdefault(colors[order].tobytes(), order)
        if (first_order != order).any():
            yield order[np.argsort(first_order)]


def _refine_colors(colors: Array, cooccurrence: Sparse, generator: np.random.Generator) -> Array:
    """Refine `colors` until all are distinct, individualizing a random vertex whenever they are stable."""
    color_count = 0
    for _ in range(MAX_REFINEMENT_ROUNDS):
        colors = _hash_words(colors + cooccurrence @ _hash_words(colors))
        distinct, counts = np.unique(colors, return_counts=True)
        if len(distinct) == len(colors):
            break
        if len(distinct) == color_count:
            colors[generator.choice(np.flatnonzero(colors == distinct[counts.argmax()]))] ^= np.uint64(1)
        color_count = len(distinct)
    return colors


def _hash_words(words: Array) -> Array:
    for _ in range(2):
        words = (words + np.uint64(1) ^ words >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return words


def _label_twin_classes(model: Model) -> Array:
    """Return each vertex's first twin: a vertex with the same weight and open or closed neighborhood."""
    by_key: dict[tuple[float, bytes], int] = {}
    labels = np.empty(model.graph.vertex_count, np.int64)
    for vertex, weight in enumerate(model.log_weights.tolist()):
        mask = np.zeros(model.graph.vertex_count, bool)
        mask[model.graph.get_neighbors(vertex)] = True
        open_twin = by_key.setdefault((weight, np.packbits(mask).tobytes()), vertex)
        mask[vertex] = True  # no closed neighborhood equals an open one, so one dictionary serves both
        labels[vertex] = min(open_twin, by_key.setdefault((weight, np.packbits(mask).tobytes()), vertex))
    return labels
