"""Random graphs and weights, with exact values from a recursion that shares no code with isampler."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import networkx as nx

FAMILIES: dict[str, Callable[[random.Random, int], nx.Graph]] = {
    "grid": lambda rng, size: nx.grid_2d_graph(width := rng.randint(2, 5), max(2, size // width)),
    "cubic": lambda rng, size: nx.random_regular_graph(3, size + size % 2, rng),
    "sparse": lambda rng, size: nx.gnp_random_graph(size, 3.5 / size, rng),
    "dense": lambda rng, size: nx.gnp_random_graph(size * 2 // 3, 0.4, rng),
    "geometric": lambda rng, size: nx.random_geometric_graph(size, 1.4 / math.sqrt(size), seed=rng),
    "bipartite": lambda rng, size: nx.bipartite.random_graph(size // 4, size // 2, 0.45, rng),
    "hubs": lambda rng, size: nx.barabasi_albert_graph(size, 3, rng),
}
WEIGHTS: dict[str, Callable[[random.Random], float]] = {
    "1": lambda _: 1.0,
    "0.3": lambda _: 0.3,
    "2": lambda _: 2.0,
    "log-normal": lambda rng: math.exp(rng.gauss(-0.3, 1)),
    "extreme": lambda rng: rng.choice([1e-6, 0.05, 1, 1, 1, 1, 1, 12]),
}


@dataclass(frozen=True)
class Case:
    network: nx.Graph
    weights: dict[int, float]

    @cached_property
    def partition_function(self) -> Callable[[int], float]:
        """Z of the subgraph on the vertices in a bit mask."""

        @cache
        def compute_partition_function(mask: int) -> float:
            if not mask:
                return 1.0
            vertex = mask.bit_length() - 1
            included = self.weights[vertex] * compute_partition_function(
                mask & ~self.closed_neighborhoods[vertex]
            )
            return compute_partition_function(mask ^ 1 << vertex) + included

        return compute_partition_function

    @cached_property
    def closed_neighborhoods(self) -> list[int]:
        return [sum(1 << u for u in (v, *self.network[v])) for v in range(len(self.network))]

    @property
    def full_mask(self) -> int:
        return (1 << len(self.network)) - 1

    def compute_log_count(self) -> float:
        return math.log(self.partition_function(self.full_mask))

    def compute_marginal(self, vertex: int) -> float:
        included = self.weights[vertex] * self.partition_function(
            self.full_mask & ~self.closed_neighborhoods[vertex]
        )
        return included / self.partition_function(self.full_mask)

    def compute_distribution(self) -> dict[int, float]:
        """Return each independent set's probability, by its bit mask."""
        distribution = {0: 1 / self.partition_function(self.full_mask)}
        for vertex, neighborhood in enumerate(self.closed_neighborhoods):
            weight = self.weights[vertex]
            distribution |= {
                mask | 1 << vertex: p * weight for mask, p in distribution.items() if not mask & neighborhood
            }
        return distribution


def generate_case(seed: int, size_range: tuple[int, int]) -> Case:
    rng = random.Random(seed)
    network = rng.choice(list(FAMILIES.values()))(rng, rng.randint(*size_range))
    network, draw_weight = nx.convert_node_labels_to_integers(network), rng.choice(list(WEIGHTS.values()))
    return Case(network, {vertex: draw_weight(rng) for vertex in network})
