# expect: exact
domain: graph
symmetry: permutation
use: [graph, blocks.yaml]
inputs:
  x: scalar(4)
layers:
  - update: smooth(relu(gcn(x, 8)), 8, name=top)
  - update: readout(gat(h, 8, heads=2))
outputs:
  h: scalar(16) per sample
