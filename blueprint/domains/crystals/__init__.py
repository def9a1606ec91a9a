"""The claim `lattice`, which makes a set or a graph periodic."""
