"""Spherical harmonic transforms, and the layers that use them."""
