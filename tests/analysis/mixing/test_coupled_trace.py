"""Each chi-squared test has a false-alarm rate of 1e-6."""

import networkx as nx
import numpy as np
import pytest
from chain_reference import ASYMMETRIC_MODEL, compute_distribution, iter_moves, to_sets
from reference import build_model, passes_chi_squared_test

from isampler.analysis.mixing import coupled_trace
from isampler.analysis.mixing.coupled_trace import trace_coupled_chains
from isampler.analysis.mixing.lower_bounds import find_distant_starts
from isampler.mcmc.simulation import EVENTS
from isampler.runtime.context import ExecutionContext

COUPLED_CHAINS = ("glauber", "metropolis", "swap")


def replay_trace(chain, start, blocks):
    """Return the two final states by the reference moves, and check every size and distance."""
    states = [frozenset(), start]
    for block in blocks:
        for _, vertex, events, sizes, distance in zip(*(column.tolist() for column in block), strict=True):
            for copy, event in enumerate(events):
                if EVENTS[event] not in ("held", "blocked"):
                    ((states[copy], _),) = iter_moves(ASYMMETRIC_MODEL, chain, states[copy], vertex)
            assert sizes == [len(state) for state in states] and distance == len(states[0] ^ states[1])
    return states


@pytest.mark.parametrize("chain", COUPLED_CHAINS)
def test_each_copy_has_the_distribution_of_the_chain(chain):
    context, start = ExecutionContext(1, 1), to_sets(find_distant_starts(ASYMMETRIC_MODEL.graph))[0]
    traces = (trace_coupled_chains(ASYMMETRIC_MODEL, chain, context, 3, False) for _ in range(1000))
    pairs = [replay_trace(chain, start, blocks) for blocks in traces]
    for samples, initial in zip(zip(*pairs, strict=True), (frozenset(), start), strict=True):
        assert passes_chi_squared_test(samples, compute_distribution(ASYMMETRIC_MODEL, chain, 3, initial))
        assert not passes_chi_squared_test(samples, compute_distribution(ASYMMETRIC_MODEL, chain, 9, initial))


@pytest.mark.parametrize("chain", COUPLED_CHAINS)
def test_copies_remain_equal_after_coalescence(chain, monkeypatch):
    monkeypatch.setattr(coupled_trace, "TRACE_BLOCK_STEP_COUNT", 7)
    full, truncated = (
        list(trace_coupled_chains(ASYMMETRIC_MODEL, chain, ExecutionContext(1, 1), 2000, until_coalescence))
        for until_coalescence in (False, True)
    )
    replay_trace(chain, to_sets(find_distant_starts(ASYMMETRIC_MODEL.graph))[0], full)
    distances, time = np.concatenate([block.distances for block in full]), truncated[-1].steps[-1]
    assert time < len(distances) == 2000 and distances[: time - 1].all() and not distances[time - 1 :].any()


def test_empty_graph_has_no_steps():
    assert not list(trace_coupled_chains(build_model(nx.empty_graph(0)), "glauber", ExecutionContext(1), 9))
