"""Quantities that are computed from solvers: samples, marginals, scans, fits and mixing times."""
