"""The mean and the variance of the size of a random independent set, as `scan` reports them."""
