name: FourierOperator
description: >
  A Fourier neural operator (Li et al., 2021). Its weights belong to frequencies, so it takes the
  same field at any resolution. Under `p4m`, the same layers are a group FNO (Helwig et al., 2023).
domain: grid(2, boundary=periodic)
symmetry: translation
params: {channels: 1, width: 16, modes: 8, depth: 4}
inputs:
  x: scalar(channels)
layers:
  - update: linear(x, regular(width))
  - repeat: depth
    update: gelu(spectral(h, width, modes=modes) + linear(h, regular(width)))
  - update: linear(gelu(linear(h, 4 * width)), scalar(channels))
outputs:
  h: scalar(channels)
