name: FlowUNet
description: >
  One step of a two-dimensional flow, by a U-Net whose input and output are velocity fields (Wang,
  Walters and Yu, 2021). Under `translation(4)` alone, the same layers are a plain U-Net.
domain: grid(2, boundary=periodic)
symmetry: [translation(4), D4]
params: {width: 4}
inputs:
  u: vector
layers:
  - update:
      fine: gelu(conv(gelu(conv(u, width)), width))
  - pool: mean(fine)
    over: blocks(2)
  - update:
      middle: gelu(conv(h, 2 * width))
  - pool: mean(middle)
    over: blocks(2)
  - update: gelu(conv(h, 2 * width))
  - unpool: interpolate(h)
  - update: gelu(conv(h + middle, 2 * width))
  - unpool: kernel(h, width)
  - update:
      u: u + conv(gelu(conv(h + fine, width)), vector(1))
outputs:
  u: vector
