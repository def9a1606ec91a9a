# A false alarm: the output is 0, or a trace of rounding that no input changes.
domain: set
symmetry: none
inputs:
  x: scalar(2)
layers:
  - message: (-index_i)
    aggregate:
      - mean
    update:
      f0: m
    repeat: 2
  - update:
      f1: silu(x)
  - message: ((f0_j - f0_i) * log(abs(tanh(maximum(degree_j, f1_i))) + 0.5))
    aggregate:
      - sum
    update:
      f2: m
  - pool:
      f2: mean(f2)
outputs:
  f2: scalar(2) per sample
