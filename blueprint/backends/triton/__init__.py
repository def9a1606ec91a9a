"""Kernels as Triton, for GPUs.

schedule -> tiles -> plans, functions and blocks -> a module that begins with `prelude.py`
"""
