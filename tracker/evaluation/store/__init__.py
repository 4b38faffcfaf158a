"""The output directory: result files, their manifests, and the summary."""
