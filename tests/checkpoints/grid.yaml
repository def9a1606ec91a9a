domain: grid(2, boundary=periodic)
symmetry: p4m
inputs:
  x: scalar(1)
layers:
  - update: tanh(batch_norm(conv(x, 2)))
  - message: kernel(h_j, 1)
    aggregate: sum
    update: group_pool(m)
outputs:
  h: scalar(1)
