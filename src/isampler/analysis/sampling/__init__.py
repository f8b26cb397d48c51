"""Batches of samples from a plan, samples of a fixed size, and marginals."""
