"""Many seeded runs against exact answers: `python -m calibration`."""
