"""Markov chains on independent sets: transition rules, simulation and the bounding chain."""
