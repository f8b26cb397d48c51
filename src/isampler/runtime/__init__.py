"""What every computation shares: random streams, workers, cancellation, limits and the cost model."""
