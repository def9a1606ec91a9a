"""A triangle mesh's topology and geometry."""
