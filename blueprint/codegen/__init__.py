"""IR to PyTorch source."""
