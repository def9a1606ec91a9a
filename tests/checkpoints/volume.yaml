domain: grid(3, boundary=periodic)
symmetry: octahedral
inputs:
  x: scalar(1)
layers:
  - update: group_pool(conv(tanh(conv(x, 1)), 1, size=1))
outputs:
  h: scalar(1)
