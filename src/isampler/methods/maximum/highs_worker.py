"""The script that runs HiGHS: one pickled problem on standard input, and its result on standard output.

`scipy.optimize.milp` cannot be interrupted and may print, so it runs in a process that its parent can kill.
"""

import os
import pickle
import sys
import threading
import time
import warnings
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

PARENT_POLL_SECONDS = 0.5
OPTIMAL, LIMIT_REACHED, INFEASIBLE = range(3)  # the statuses of `milp`


def solve_program(weights: Any, starts: Any, members: Any, cutoff: int, deadline: float) -> tuple[Any, float]:
    """Maximize the weight with at most one member of each clique, among the sets that outweigh `cutoff`.

    Return the mask of the best set found, or None, and HiGHS's bound on the weight of those sets.
    """
    matrix = csr_array((np.ones(len(members)), members, starts), (len(starts) - 1, len(weights)))
    options = {
        "mip_rel_gap": 0,
        "objective_bound": -cutoff - 0.5,
        "time_limit": max(deadline - time.time(), 0),
    }
    with warnings.catch_warnings(action="ignore"):  # SciPy warns that it passes on `objective_bound`
        result = milp(
            -weights.astype(float),
            integrality=np.ones(len(weights)),
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(matrix, ub=1),
            options=options,
        )
    if result.status == INFEASIBLE:
        return None, cutoff
    if result.status not in (OPTIMAL, LIMIT_REACHED):
        sys.exit(result.message)
    return (None, np.inf) if result.x is None else (result.x > 0.5, -result.mip_dual_bound)


def exit_with_parent(parent_id: int) -> None:
    while os.getppid() == parent_id:
        time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)


def main() -> None:
    threading.Thread(target=exit_with_parent, args=(os.getppid(),), daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        pickle.dump(solve_program(*pickle.load(sys.stdin.buffer)), output)


if __name__ == "__main__":
    main()
