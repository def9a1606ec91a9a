"""Helpers for emitted modules, on torch and the standard library alone.

`codegen` reads these files as source, and copies the definitions and methods that a model uses.
So a top-level name is unique across the package, and one helper imports another by name.
"""
