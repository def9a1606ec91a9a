"""Edges: listed, searched, sampled and coarsened, and sums along them."""
