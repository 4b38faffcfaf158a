"""Feature extractors and linear projections."""
