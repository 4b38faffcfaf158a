"""The coarse operations of a tracking step, with a torch, a Numba and a Triton implementation."""
