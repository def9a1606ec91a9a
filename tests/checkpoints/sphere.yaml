domain: sphere(bandwidth=3)
symmetry: SO(3)
inputs:
  x: scalar(2)
layers:
  - update: batch_norm(conv(x, 3))
  - update: conv(layer_norm(h) * h, 2)
outputs:
  h: scalar(2)
