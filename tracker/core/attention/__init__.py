"""The attention maps, and ACFN's selection of modules."""
