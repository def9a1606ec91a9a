name: JetTagger
description: >
  A classifier of jets that no Lorentz transformation changes, after LorentzNet (Gong et al., 2022).
  p is each particle's four-momentum, with the energy first.
domain: set
symmetry: [permutation, "O(1,3)"]
params: {features: 4, width: 32, depth: 2, classes: 2}
define:
  squashed(s): s * inv_sqrt(sqrt(1 + s * s))  # invariant masses span many orders of magnitude
inputs:
  p: vector
  x: scalar(features)
layers:
  - update: linear(x, width, name=encode)
  - repeat: depth
    let:
      r: p_j - p_i
      invariants: squashed(concat(dot(p_i, p_j), dot(r, r)))
      pair: silu(mlp(concat(h_i, h_j, invariants), width, width, act=silu, name=pairs))
    update:
      h: h + mlp(concat(h, mean(pair)), width, width, act=silu, name=particles)
      p: p + 0.1 * mean(r * tanh(linear(pair, 1, name=pull)))
  - pool: mean(concat(h, squashed(dot(p, p))))
  - update: mlp(h, width, classes, act=silu, name=head)
outputs:
  h: scalar(classes) per sample
