"""From IR to source: a PyTorch module, and the kernels that it may call."""
