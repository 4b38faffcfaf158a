"""File formats. Nothing here knows about trackers or benchmarks."""
