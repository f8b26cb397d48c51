"""One peer on prepared clauses, as a process of its own. An edge is the clause (¬u ∨ ¬v)."""

import json
import sys
from typing import Any

Clauses = list[list[int]]


def _add_clauses(solver: Any, clauses: Clauses) -> Any:
    for clause in clauses:
        solver.add_clause(clause)
    return solver


def _drop_unused_variables(vertex_count: int, clauses: Clauses) -> tuple[int, Clauses]:
    """The variables in no clause are left out, so that no peer can count them differently."""
    used = {
        literal: -number
        for number, literal in enumerate(sorted({x for c in clauses for x in c}, reverse=True), 1)
    }
    return vertex_count - len(used), [[used[u], used[v]] for u, v in clauses]


def run_ganak(vertex_count: int, clauses: Clauses) -> None:
    import pyganak

    unused_count, clauses = _drop_unused_variables(vertex_count, clauses)
    print(_add_clauses(pyganak.Counter(), clauses).count() << unused_count)


def run_tididi(vertex_count: int, clauses: Clauses) -> None:
    import tididi_cnf

    unused_count, clauses = _drop_unused_variables(vertex_count, clauses)
    print(tididi_cnf.count(clauses).count << unused_count)


def run_approxmc(vertex_count: int, clauses: Clauses, eps: str, delta: str) -> None:
    import pyapproxmc

    unused_count, clauses = _drop_unused_variables(vertex_count, clauses)
    cells, hashes = _add_clauses(pyapproxmc.Counter(epsilon=float(eps), delta=float(delta)), clauses).count()
    print(cells << hashes + unused_count)


def run_unigen(vertex_count: int, clauses: Clauses, sample_count: str) -> None:
    import pyunigen

    for model in _add_clauses(pyunigen.Sampler(), clauses).sample(
        num=int(sample_count), sampling_set=range(1, vertex_count + 1)
    )[2]:
        print(*(literal for literal in model if literal > 0))


def run_cmsgen(_: int, clauses: Clauses, sample_count: str) -> None:
    """Its samples are fetched but not printed, which favors it."""
    import pycmsgen

    solver = _add_clauses(pycmsgen.Solver(), clauses)
    for _ in range(int(sample_count)):
        solver.solve()
        solver.get_model()


if __name__ == "__main__":
    sys.set_int_max_str_digits(0)
    with open(sys.argv[2]) as file:
        for vertex_count, endpoints in json.load(file):
            globals()[f"run_{sys.argv[1]}"](
                vertex_count, [list(clause) for clause in zip(*endpoints, strict=True)], *sys.argv[3:]
            )
