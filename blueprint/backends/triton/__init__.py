"""Kernels as Triton, for GPUs.

schedule -> tiles -> functions and blocks -> a module that begins with `prelude.py`
"""
