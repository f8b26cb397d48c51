"""Statistics on Monte Carlo output."""
