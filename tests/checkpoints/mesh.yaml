domain: mesh
symmetry: [permutation, isometry, gauge]
inputs:
  x: scalar(2)
layers:
  - update:
      v: conv(conv(x, 2), tangent(2))
  - update:
      v: conv(v, tangent(2))
      h: conv(v, 2)
outputs:
  h: scalar(2)
  v: tangent(2)
