# Torch's median of an expanded tensor gave memory that was never written.
domain: set
symmetry: permutation
inputs: {x: scalar(2)}
layers:
  - pool: median(degree)
outputs: {h: scalar(1) per sample}
