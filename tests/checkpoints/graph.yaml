domain: graph
symmetry: permutation
inputs:
  x: scalar(3)
  kind: category(3)
  e: scalar(2) per edge
layers:
  - update: batch_norm(linear(x, 4, name=first)) + embed(kind, 4) + param(4)
  - repeat: 2
    attention: linear(h_i * h_j, 2, groups=2)
    message: mlp(concat(h_i, h_j, e), 3, 4, name=net)
    aggregate: sum
    update: layer_norm(bias(m))
outputs:
  h: scalar(4)
