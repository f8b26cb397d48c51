"""Annealed importance sampling (Neal) in both directions; docs/guarantees.md has the proof."""
