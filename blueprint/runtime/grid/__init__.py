"""Cells, windows, blocks and convolutions."""
