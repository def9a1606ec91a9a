# expect: exact
domain: graph
symmetry: permutation
inputs:
  x: scalar(4)
  kind: category(3)
  relation: category(5) per edge
layers:
  - message: linear(x_j, 8, by=relation)
    aggregate: mean
    update: relu(m + linear(x, 8, by=kind))
outputs:
  h: scalar(8)
