"""Listing independent sets as a stream of packed rows, in memory that does not grow with their number."""
