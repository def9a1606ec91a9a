"""Helpers for emitted modules, on torch and the standard library alone.

`backends/torch/helpers.py` reads these files as source, and copies the definitions and methods that
a model uses. So a top-level name is unique across the package, and one helper imports another by
name. Annotations decide which methods are copied: `x.sum()` keeps `Groups.sum` if x is declared as
a `Groups` or as `Any`, and not if it is a `Tensor`.
"""
