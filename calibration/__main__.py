"""Runs the rows whose names contain an argument, or all, and prints a table. Exits 1 if a verdict is wrong.

A row fails if its number of misses has a probability under 1e-4 at a miss rate of δ. A row with an injected
fault must fail.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial

from scipy import stats

from calibration.rows import ROWS, run_trial

FALSE_ALARM_RATE = 1e-4


def main() -> int:
    print("| runs of | δ | runs | with a claim | misses | verdict |\n|" + " --- |" * 6)
    error_count = 0
    with ProcessPoolExecutor() as pool:
        for index, row in enumerate(ROWS):
            if not any(text in row.name for text in sys.argv[1:] or [""]):
                continue
            outcomes = list(pool.map(partial(run_trial, index), range(row.run_count), chunksize=10))
            miss_count, claim_count = outcomes.count(True), row.run_count - outcomes.count(None)
            has_failed = stats.binom.sf(miss_count - 1, row.run_count, row.delta) < FALSE_ALARM_RATE
            verdicts = ("holds", "FAILS") if row.bug is nullcontext else ("NOT CAUGHT", "caught")
            verdict = verdicts[int(has_failed)] if claim_count >= row.run_count / 2 else "TOO FEW CLAIMS"
            error_count += verdict.isupper()
            cells = row.name, f"{row.delta:g}", row.run_count, claim_count, miss_count, verdict
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    return int(error_count > 0)


if __name__ == "__main__":
    sys.exit(main())
