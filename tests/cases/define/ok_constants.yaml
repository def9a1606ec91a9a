# expect: exact
domain: graph
symmetry: permutation
params:
  deep: false
  widths: [8, 4]
  reference: [0, -13.6, -1029.9]
inputs:
  z: category(3)
layers:
  - update: embed(z, widths[0])
  - repeat: deep
    update: relu(linear(h, widths[0]))
  - pool: sum(where(deep, linear(h, 99), linear(h, widths[1])) + reference[z])
outputs:
  h: scalar(4) per sample
