"""The content of a pickled tracker: plain values and arrays, which depend on no device and on none of our classes."""
