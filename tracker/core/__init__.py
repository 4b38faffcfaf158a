"""The tracking method. It runs on any device through a `Backend` and an `Executor`."""
