"""The intermediate representation: an immutable dataflow graph of typed operations."""
