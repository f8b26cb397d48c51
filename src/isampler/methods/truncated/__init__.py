"""Truncated elimination: a near-linear pass that bounds Z and yields a proposal for importance sampling."""
