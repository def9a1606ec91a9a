name: ClassTokenViT
description: >
  A vision Transformer with a class token (Dosovitskiy et al., 2021), for up to `side` patches along
  an axis. It learns where each patch lies, so it has no symmetry.
domain: grid(2)
symmetry: none
use: attention
params:
  channels: 3
  patch: 4
  side: 8
  width: 64
  heads: 4
  inner: 4 * width
  depth: 2
  classes: 10
  eps: 1e-6
nodes:
  cls: 1
  token: cls + node
define:
  block(t):
    layers:
      - update:
          - layer_norm(t, eps=eps, name=norm1)
          - t + attend(h, h, heads, name=attention)
          - h + mlp(layer_norm(h, eps=eps, name=norm2), inner, width, act=gelu, name=mlp)
inputs:
  x: scalar(channels)
layers:
  - pool: flatten(x, patch * patch)
    over: blocks(patch)
  - let:
      place: embed(side * index[0] + index[1], width, size=side * side, init=normal(0.02), name=places)
    update:
      - linear(h, width, name=patches) + place
      - join(tokens(cls, width, init=normal(0.02), name=token), h)
  - repeat: depth
    update: block(h, name=blocks)
  - pool: mean(layer_norm(only(h, cls), eps=eps, name=norm))
  - update: linear(h, classes, name=head)
outputs:
  h: scalar(classes) per sample
