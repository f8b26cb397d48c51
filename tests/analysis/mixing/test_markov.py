import networkx as nx
import numpy as np
import pytest

from isampler.analysis.mixing.markov import metropolis, total_variation
from isampler.errors import InputError

PATH_CHAIN = np.array([[3 / 4, 1 / 4, 0], [1 / 8, 13 / 16, 1 / 16], [0, 1 / 4, 3 / 4]])


def test_metropolis_on_a_path():
    from_mapping = metropolis(nx.path_graph("abc"), {"c": 1, "a": 2, "b": 4})
    from_matrix = metropolis([[7, 3, 0], [0, 0, 1], [0, 1, 0]], [2, 4, 1])
    assert from_mapping.toarray() == pytest.approx(PATH_CHAIN)
    assert from_matrix.toarray() == pytest.approx(PATH_CHAIN)
    assert metropolis(nx.empty_graph(1), [5]).toarray().tolist() == [[1]]


def test_metropolis_converges_to_its_target():
    target = np.arange(1, 35) / 595
    limit = np.linalg.matrix_power(metropolis(nx.karate_club_graph(), target).toarray(), 100_000)
    assert max(total_variation(row, target) for row in limit) < 1e-9


@pytest.mark.parametrize(
    ("graph", "target"),
    [
        (nx.empty_graph(2), [1, 1]),
        (nx.empty_graph(0), []),
        (nx.path_graph(2), [1, 0]),
        (nx.path_graph(2), [1, np.nan]),
        (nx.path_graph(2), {0: 1}),
        (nx.path_graph(2), [1, 1, 1]),
        (np.ones((2, 3)), [1, 1]),
        ("graph", [1]),
    ],
)
def test_metropolis_rejects_invalid_input(graph, target):
    with pytest.raises(InputError, match=r"`state_graph` must|`target` must"):
        metropolis(graph, target)


def test_total_variation():
    assert total_variation([0.5, 0.5, 0], [0.25, 0.25, 0.5]) == 0.5
    assert total_variation({"a": 0.75, "b": 0.25}, {"b": 0.5, "c": 0.5}) == 0.75


@pytest.mark.parametrize("other", [[1], [0.5, 0.6], [2, -1], ["a", "b"], {0: 1}])
def test_total_variation_rejects_invalid_distribution(other):
    with pytest.raises(InputError, match="`second`"):
        total_variation([0.5, 0.5], other)
