"""The window that `tracker track` and `tracker webcam` share."""
