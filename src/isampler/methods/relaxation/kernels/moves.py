"""Belief propagation, and the local moves of the search for a relaxation.

A message from u to v is 1 + the odds that u is occupied in the absence of v. It is stored at v's arc to u.
Row MARGINAL approximates the model. Rows LOWER and UPPER update each other, as the bounds of the bounding
chain do, and approximate its stalled state. A move raises ln Z by its *cost* in row MARGINAL. Its *benefit*
is twice that, minus the increases in the other two rows: the fall in the stalled state's excess free entropy.
"""

import math
from typing import NamedTuple

from isampler.graphs.kernels.cliques import find_arc
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, load_element, store_element

CORE_RANK = 1 << 62
MARGINAL, LOWER, UPPER, ROW_COUNT = range(4)
MIN_COST = 1e-6  # keeps the ratio of benefit to cost finite
CANDIDATE_COUNT, CLIQUE_SEED_COUNT = 48, 3  # the best neighbors that may join a clique, and that start one
MAX_PERTURBATION = 0.5  # of a vertex's log odds by the moves of one round, before its own score is stale

type Rows = tuple[float, float, float]


class SearchState(NamedTuple):
    """A relaxation of the graph (`indptr`, `indices`), with its messages."""

    indptr: Array
    indices: Array
    reverse_arcs: Array
    is_core_arc: Array
    is_clique_arc: Array  # whether the head is in the clique of the eliminated tail
    ranks: Array  # the order of elimination, or CORE_RANK
    weights: Array  # after the eliminations
    messages: Array  # by row and arc; 1 outside the core
    odds: Array  # by row and vertex


class Moves(NamedTuple):
    """Each core vertex's best move, which deletes one edge or eliminates the vertex."""

    is_elimination: Array
    benefits: Array
    costs: Array
    is_selected: Array  # by arc: the edge to delete, or the members of the clique
    arcs: Array  # scratch: the candidates, the current clique and the best clique
    scores: Array  # scratch: of the candidates


@inline_function
def send_messages(state: SearchState, vertex: int, source_row: int, target_row: int) -> None:
    first, end = load_element(state.indptr, vertex), load_element(state.indptr, vertex + 1)
    source, target, product = source_row * len(state.indices), target_row * len(state.indices), 1.0
    for arc in range(first, end):
        product *= load_element(state.messages, source + arc)
    state.odds[target_row, vertex] = odds = state.weights[vertex] / product
    for arc in range(first, end):
        cavity_odds = odds * load_element(state.messages, source + arc) * load_element(state.is_core_arc, arc)
        store_element(state.messages, target + load_element(state.reverse_arcs, arc), 1.0 + cavity_odds)


@kernel
def propagate_messages(state: SearchState, core: Array, marginal_count: int, bounding_count: int) -> None:
    """Make `marginal_count` sweeps in row MARGINAL, and `bounding_count` from the widest bounds."""
    for _ in range(marginal_count):
        for vertex in core:
            send_messages(state, vertex, MARGINAL, MARGINAL)
    for arc in range(len(state.indices)):
        state.messages[LOWER, arc] = 1.0
        state.messages[UPPER, arc] = 1.0 + state.weights[state.indices[arc]] * state.is_core_arc[arc]
    for _ in range(bounding_count):
        for vertex in core:
            send_messages(state, vertex, UPPER, LOWER)
            send_messages(state, vertex, LOWER, UPPER)


@kernel
def eliminate_vertices(
    indptr: Array, indices: Array, is_clique_arc: Array, order: Array, log_weights: Array
) -> float:
    """Divide the weights in each clique by 1 + λ of its vertex. Return the magnitudes that were rounded."""
    magnitude = 0.0
    for vertex in order:
        log_factor = max(log_weights[vertex], 0.0) + math.log1p(math.exp(-abs(log_weights[vertex])))
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            if is_clique_arc[arc]:
                magnitude += abs(log_weights[indices[arc]]) + log_factor + 1
                log_weights[indices[arc]] -= log_factor
    return magnitude


@kernel
def compute_bethe_log_count(state: SearchState) -> float:
    """Return the Bethe approximation of ln Z of the relaxation."""
    total = 0.0
    for vertex in range(len(state.ranks)):
        product = 1.0
        for arc in range(state.indptr[vertex], state.indptr[vertex + 1]):
            product *= get_edge_probability(state, arc, MARGINAL, MARGINAL)
        odds = state.odds[MARGINAL, vertex] if state.ranks[vertex] == CORE_RANK else state.weights[vertex]
        total += math.log1p(odds) - math.log(max(product, 1e-300)) / 2
    return total


@inline_function
def get_edge_probability(state: SearchState, arc: int, row: int, reverse_row: int) -> float:
    """Return the probability that the edge is satisfied if it is deleted."""
    incoming, outgoing = state.messages[row, arc], state.messages[reverse_row, state.reverse_arcs[arc]]
    return (incoming + outgoing - 1) / (incoming * outgoing)


@inline_function
def get_message(state: SearchState, row: int, arc: int) -> float:
    """Return the message along an edge between core vertices, even if the edge is deleted."""
    return state.messages[row, arc] if state.is_core_arc[arc] else 1 + state.odds[row, state.indices[arc]]


@inline_function
def multiply_by_member(state: SearchState, vertex: int, arc: int, factors: Rows) -> Rows:
    """Multiply `factors` by the effect on Z of dividing the head's weight by 1 + λ of `vertex`."""
    weight = state.weights[vertex]
    return (
        factors[MARGINAL] * (1 + weight / get_message(state, MARGINAL, arc)) / (1 + weight),
        factors[LOWER] * (1 + weight / get_message(state, LOWER, arc)) / (1 + weight),
        factors[UPPER] * (1 + weight / get_message(state, UPPER, arc)) / (1 + weight),
    )


@inline_function
def evaluate_move(before: Rows, after: Rows) -> tuple[float, float]:
    """Return the benefit and the cost of replacing the factors `before` of Z by `after`."""
    cost = math.log(after[MARGINAL] / before[MARGINAL])
    return 2 * cost - math.log(after[LOWER] / before[LOWER] * after[UPPER] / before[UPPER]), cost


@inline_function
def find_clique(state: SearchState, moves: Moves, vertex: int, price: float) -> int:
    """Store in `moves.arcs[2]` a clique of core neighbors with a high score, and return its size."""
    candidates, members, scores = moves.arcs[0], moves.arcs[1], moves.scores
    count, best_score, best_size = 0, 0.0, 0
    for arc in range(state.indptr[vertex], state.indptr[vertex + 1]):
        if state.ranks[state.indices[arc]] == CORE_RANK:
            benefit, cost = evaluate_move(
                (1.0, 1.0, 1.0), multiply_by_member(state, vertex, arc, (1.0, 1.0, 1.0))
            )
            score, index = benefit - price * cost, count
            if score > 0:  # an insertion sort, whose last slot is discarded
                while index and scores[index - 1] < score:
                    candidates[index], scores[index] = candidates[index - 1], scores[index - 1]
                    index -= 1
                candidates[index], scores[index], count = arc, score, min(count + 1, CANDIDATE_COUNT)
    for seed in range(min(count, CLIQUE_SEED_COUNT)):
        members[0], size, score = candidates[seed], 1, scores[seed]
        for index in range(count):
            head, position = state.indices[candidates[index]], 0
            while (
                position < size
                and find_arc(state.indptr, state.indices, state.indices[members[position]], head) >= 0
            ):
                position += 1
            if position == size:
                members[size], size, score = candidates[index], size + 1, score + scores[index]
        if score > best_score:
            best_score, best_size = score, size
            for index in range(size):
                moves.arcs[2, index] = members[index]
    return best_size


@inline_function
def score_vertex(state: SearchState, moves: Moves, vertex: int, price: float) -> tuple[bool, float, float]:
    """Select the arcs of the best move. Return whether it is an elimination, its benefit and its cost."""
    first, end, weight = state.indptr[vertex], state.indptr[vertex + 1], state.weights[vertex]
    before = 1 + state.odds[MARGINAL, vertex], 1 + state.odds[LOWER, vertex], 1 + state.odds[UPPER, vertex]
    after, odds = (1 + weight, 1 + weight, 1 + weight), weight
    clique = moves.arcs[2, : find_clique(state, moves, vertex, price)]
    for arc in clique:
        after, odds = multiply_by_member(state, vertex, arc, after), odds / get_message(state, MARGINAL, arc)
    # Messages treat a clique's members as independent. In this form of the cost, that error cancels.
    benefit, cost = evaluate_move(before, after)[0], max(math.log((1 + odds) / before[MARGINAL]), MIN_COST)
    best_arc = -1
    for arc in range(first, end):
        moves.is_selected[arc] = 0
        if state.is_core_arc[arc]:
            edge = (
                get_edge_probability(state, arc, MARGINAL, MARGINAL),
                get_edge_probability(state, arc, LOWER, UPPER),
                get_edge_probability(state, arc, UPPER, LOWER),
            )
            edge_benefit, edge_cost = evaluate_move(edge, (1.0, 1.0, 1.0))
            if edge_benefit * cost > benefit * (edge_cost + MIN_COST):
                benefit, cost, best_arc = edge_benefit, edge_cost + MIN_COST, arc
    if best_arc >= 0:
        moves.is_selected[best_arc] = 1
    else:
        for arc in clique:
            moves.is_selected[arc] = 1
    return best_arc < 0, benefit, cost


@kernel
def score_moves(state: SearchState, moves: Moves, core: Array, price: float) -> None:
    """Fill `moves` for the vertices of `core`. `price` is the benefit that a unit of cost must bring."""
    for vertex in core:
        move = score_vertex(state, moves, vertex, price)
        moves.is_elimination[vertex], moves.benefits[vertex], moves.costs[vertex] = move


@kernel
def apply_moves(
    state: SearchState, moves: Moves, vertices: Array, perturbations: Array, first_rank: int, max_cost: float
) -> int:
    """Apply the moves of `vertices` in order, up to `max_cost`. Return the last vertex that moved."""
    total_cost, last_vertex = 0.0, vertices[0]
    for index, vertex in enumerate(vertices):
        if perturbations[vertex] > MAX_PERTURBATION:
            continue
        is_elimination, last_vertex = moves.is_elimination[vertex], vertex
        log_message = math.log1p(state.odds[MARGINAL, vertex]) + math.log1p(state.odds[LOWER, vertex])
        for arc in range(state.indptr[vertex], state.indptr[vertex + 1]):
            head, reverse = state.indices[arc], state.reverse_arcs[arc]
            if is_elimination and moves.is_selected[arc] and state.ranks[head] == CORE_RANK:
                state.is_clique_arc[arc] = 1
                perturbations[head] += math.log1p(state.weights[vertex])
            if state.is_core_arc[arc] and (is_elimination or moves.is_selected[arc]):
                state.is_core_arc[arc] = state.is_core_arc[reverse] = 0
                state.messages[MARGINAL, arc] = state.messages[MARGINAL, reverse] = 1.0
                perturbations[head] += 0.0 if state.is_clique_arc[arc] else log_message
        if is_elimination:
            state.ranks[vertex] = first_rank + index
        total_cost += moves.costs[vertex]
        if total_cost > max_cost:
            break
    return last_vertex
