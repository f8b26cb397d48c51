"""Exact answers, from engines whose cost is predicted before they run.

`method` proposes candidates for the components of a graph. A `query` defines what is counted,
`engine_selection` finds the cheapest engine for it (`variable_elimination` or `branching`), and `solver`
evaluates the partition function in the `semirings` that the goal needs. docs/guarantees.md has the proofs.
"""
