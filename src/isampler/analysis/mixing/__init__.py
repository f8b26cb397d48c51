"""Mixing times: upper bounds by coupling, lower bounds, and exact analysis of the transition matrix."""
