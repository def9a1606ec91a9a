"""A small immutable dataflow graph, with a table of primitives."""
