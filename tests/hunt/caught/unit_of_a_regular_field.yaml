domain: grid(2, boundary=periodic)
symmetry: C4
inputs: {x: scalar(2)}
layers:
  - update:
      f: conv(x, 1)
  - message: f_j * (f_j - f_i)
    aggregate: min
    update: unit(m)
  - update: group_pool(h)
outputs: {h: scalar(1)}
