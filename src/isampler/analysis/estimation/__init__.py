"""Estimates without a proof: chains from dispersed starts, with standard errors and diagnostics."""
