domain: sequence
symmetry: [time_warp, causal]
inputs:
  x: scalar(2)
layers:
  - update: gru(lstm(x, 3), 2, name=second)
  - neighbors: previous
    state:
      s: scalar(2)
    update:
      s: s_j + tanh(norm(x_i - x_j)) * tanh(linear(concat(h_i, s_j), 2))
outputs:
  s: scalar(2)
