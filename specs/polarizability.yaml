name: Polarizability
description: >
  A molecule's polarizability, as a sum over its atoms of an isotropic and an anisotropic part. The
  result is a symmetric matrix that turns with the molecule.
domain: graph
symmetry: [permutation, E(3)]
use: atoms
params: {elements: 20, width: 16, depth: 2, cutoff: 5.0, neighbours: 6, hidden: 32}
inputs:
  z: category(elements)
  pos: position
layers:
  - update: embed(z, width, name=embedding)
  - repeat: depth
    update: nequip(h, z, pos, width, cutoff, neighbours=neighbours, hidden=hidden, name=blocks)
  - pool:
      alpha: sum(linear(h, matrix(1), name=readout))
outputs:
  alpha: matrix per sample
