"""Finding, reading and downloading benchmarks."""
