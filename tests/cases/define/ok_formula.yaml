# expect: exact
domain: graph
symmetry: [permutation, E(3)]
define:
  swish(x): x * sigmoid(x)
  squash(v, n=4): linear(v, n) * sigmoid(norm(linear(v, n)))
inputs:
  x: scalar(3)
  pos: position
layers:
  - message: (pos_j - pos_i) * swish(linear(x_j, 2))
    aggregate: sum
    update: squash(squash(m), n=2)
outputs:
  h: vector(2)
