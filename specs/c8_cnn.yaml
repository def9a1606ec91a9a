name: SteerableCNN
description: >
  A steerable CNN for eight turns (Weiler and Cesa, 2019). Quarter turns are exact, and the others
  approximate. Each pool is blurred first, as a sharp one would see the grid's axes.
domain: grid(2, boundary=zeros)
symmetry: C8 within 0.1
params: {channels: 1, width: 4, classes: 10}
define:
  block(x, n): relu(batch_norm(conv(x, n, size=5, bias=false)))
  blurred(x): sum(x_j * (2 - abs(offset[0])) * (2 - abs(offset[1]))) / 16
inputs:
  x: scalar(channels)
layers:
  - update: blurred(block(x, width))
  - pool: mean
    over: blocks(2)
  - update: blurred(block(block(h, 3 * width // 2), 3 * width // 2))
  - pool: mean
    over: blocks(2)
  - update: group_pool(block(block(h, 2 * width), 4 * width))
  - pool: mean
  - update: linear(batch_norm(h), classes)
outputs:
  h: scalar(classes) per sample
