"""The live window of `tracker webcam`."""
