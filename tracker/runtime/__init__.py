"""Running the method on a device: capacity, CPU threads, CUDA graphs and frame uploads."""
