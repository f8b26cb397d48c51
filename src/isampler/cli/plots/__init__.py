"""Plots of results, as PNG, SVG or PDF. Each states the guarantee of what it shows."""
