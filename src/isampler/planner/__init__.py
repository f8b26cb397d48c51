"""The planner: it reduces the model, selects a method for each component, and combines the solvers."""
