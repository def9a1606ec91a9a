"""Proofs of the claims that several domains share. Each reads the checked IR of a model."""
