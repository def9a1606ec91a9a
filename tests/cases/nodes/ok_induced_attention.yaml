# expect: exact
domain: set
symmetry: permutation
use: [attention]
nodes:
  slot: 4
inputs:
  x: scalar(8)
layers:
  - update:
      s: attend(tokens(slot, 8), x, heads=2)
      h: x + attend(x, s, heads=2)
outputs:
  h: scalar(8)
  s: scalar(8) per slot
