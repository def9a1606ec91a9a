"""The target for CPUs: a kernel's sweeps over the edges, their schedule, and C.

sweeps -> schedule -> blocks and functions, which follow prelude.h and the headers that it includes
"""
