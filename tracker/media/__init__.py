"""Video sources, drawing and the generated scene."""
