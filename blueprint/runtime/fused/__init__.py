"""Calling generated kernels, whichever their target."""
