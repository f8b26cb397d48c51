"""Results and messages as text, JSON and CSV."""
