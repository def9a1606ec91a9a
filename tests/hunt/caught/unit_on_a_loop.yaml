# The slope of `unit` on a loop swamped the gradient.
domain: set
symmetry: none
inputs:
  a: position
  b: vector(2)
layers:
  - neighbors: radius(a, 0.5) + self
    message: unit(dot((b_j - b_i), b_j))
    aggregate:
      - mean
    update:
      f0: m
outputs:
  f0: scalar(2)
