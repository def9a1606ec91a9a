name: GraphGPS
description: >
  GraphGPS (Rampasek et al., 2022) on molecules, with the columns of the Open Graph Benchmark for
  atoms and bonds. Each layer adds messages along bonds to attention over the whole molecule.
domain: graph
symmetry: permutation
use: attention
params: {walks: 16, width: 64, heads: 4, depth: 3, targets: 1}
define:
  gine(x, bond):
    layers:
      - message: relu(x_j + bond)
        aggregate: sum
        update: mlp(x + m, width, width, name=nn)
inputs:
  x: category(119, 5, 12, 12, 10, 6, 6, 2, 2)
  pe: scalar(walks)
  edge_attr: category(5, 6, 2) per edge
layers:
  - update:
      h: embed(x, width, name=atoms) + linear(pe, width, name=positions)
      bond: embed(edge_attr, width, name=bonds)
  - repeat: depth
    let:
      near: batch_norm(h + gine(h, bond, name=conv), name=norm1)
      far: batch_norm(h + attend(h, h, heads, name=attention), name=norm2)
    update:
      - near + far
      - batch_norm(h + mlp(h, 2 * width, width, name=net), name=norm3)
  - pool: mean
  - update: mlp(h, width, targets, name=decode)
outputs:
  h: scalar(targets) per sample
