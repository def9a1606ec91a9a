"""Compiling and calling generated C."""
