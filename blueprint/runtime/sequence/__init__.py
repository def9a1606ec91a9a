"""Functions and loops along the steps of a sequence."""
