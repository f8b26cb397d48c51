"""Reference results for the tests: brute force, and a goodness-of-fit test against an exact distribution."""

import math
from collections import Counter

import networkx as nx
import numpy as np
from hypothesis import strategies as st
from scipy import stats

from isampler.graphs.graph import Graph
from isampler.graphs.model import Model

FALSE_ALARM_RATE = 1e-6  # the probability that a correct sampler fails `passes_chi_squared_test`
MIN_EXPECTED_COUNT = 20  # in each bin of that test


def build_graph(network):
    """Return the Graph whose vertex i is the i-th node of the NetworkX graph `network`."""
    endpoints = np.array(nx.convert_node_labels_to_integers(network).edges, np.int64).reshape(-1, 2)
    return Graph.from_edges(range(len(network)), endpoints[:, 0], endpoints[:, 1])


def build_model(network, weights=1.0):
    return Model.from_weights(build_graph(network), weights)


def list_independent_sets(graph):
    """Return every independent set, as a frozenset of vertex indices."""
    sets = [frozenset()]
    for vertex in range(graph.vertex_count):
        neighbors = set(graph.get_neighbors(vertex).tolist())
        sets += [members | {vertex} for members in sets if not members & neighbors]
    return sets


def compute_set_weights(model):
    return {s: math.exp(sum(model.log_weights[v] for v in s)) for s in list_independent_sets(model.graph)}


def compute_log_count(model):
    return math.log(math.fsum(compute_set_weights(model).values()))


def compute_exact_distribution(model):
    weights = compute_set_weights(model)
    total = math.fsum(weights.values())
    return {members: weight / total for members, weight in weights.items()}


def passes_chi_squared_test(samples, probabilities):
    """Test hashable `samples` against the mapping `probabilities`, pooling rare outcomes into bins."""
    counts = Counter(samples)
    if not all(probabilities.get(outcome, 0) > 0 for outcome in counts):
        return False
    sample_count, expected, observed = counts.total(), [0.0], [0]
    for outcome in sorted(probabilities, key=probabilities.get):
        if expected[-1] >= MIN_EXPECTED_COUNT:
            expected.append(0.0)
            observed.append(0)
        expected[-1] += probabilities[outcome] * sample_count
        observed[-1] += counts[outcome]
    return stats.chisquare(observed, expected).pvalue > FALSE_ALARM_RATE


@st.composite
def networks(draw, max_vertices=10, min_vertices=1):
    vertex_count = draw(st.integers(min_vertices, max_vertices))
    density = draw(st.sampled_from([0.1, 0.25, 0.5, 0.8]))
    return nx.gnp_random_graph(vertex_count, density, seed=draw(st.integers(0, 10**6)))


@st.composite
def models(draw, max_vertices=10, weights=(0.05, 0.3, 1.0, 1.0, 2.0, 7.5)):
    network = draw(networks(max_vertices))
    fugacities = draw(st.lists(st.sampled_from(weights), min_size=len(network), max_size=len(network)))
    return build_model(network, np.array(fugacities))


def unpack_lane_sets(samples):
    """Return the set in each lane of `samples`, whose shape is (batches, n, 8)."""
    bits = np.unpackbits(np.ascontiguousarray(samples).view(np.uint8), axis=2, bitorder="little")
    return [
        frozenset(np.flatnonzero(row).tolist()) for row in bits.transpose(0, 2, 1).reshape(-1, bits.shape[1])
    ]


def build_asymmetric_model():
    """Return a small, asymmetric, unequally weighted model that has triangles and is irreducible."""
    network = nx.cycle_graph(8)
    network.add_edges_from([(0, 2), (1, 5), (2, 5), (3, 6), (1, 7)])
    return build_model(network, np.array([0.4, 1, 2.5, 1, 0.7, 3, 1.3, 0.2]))
