# expect: exact
domain: set
symmetry: permutation
use: [attention]
nodes:
  cls: 1
  token: cls + node
inputs:
  x: scalar(8)
layers:
  - update:
      t: join(tokens(cls, 8), x)
  - repeat: 2
    update:
      t: layer_norm(t + attend(t, t, heads=2))
  - pool: mean(only(t, cls))
outputs:
  h: scalar(8) per sample
