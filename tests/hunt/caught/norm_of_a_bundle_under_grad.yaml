# One root serves all parts of a bundle, and has a corner where the sum of the vectors cancels.
domain: set
symmetry: [permutation, E(3)]
inputs:
  x: scalar(2)
  p: position
layers:
  - neighbors: others
    update: bundle(x, sum((p_j - p_i) * linear(x_j * x_j, 2)))
  - pool:
      energy: sum(linear(tanh(norm(h)), 1))
  - update: grad(energy, p)
outputs:
  h: vector
