"""A checked model, layer by layer, as text or as a diagram."""
