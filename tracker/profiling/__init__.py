"""What `tracker bench` measures."""
