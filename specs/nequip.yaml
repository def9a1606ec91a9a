name: NequIP
description: >
  NequIP (Batzner et al., 2022), an interatomic potential for molecules and crystals. z is the
  atomic number.
domain: graph
symmetry: [permutation, E(3), lattice]
use: atoms
params: {elements: 20, width: 32, degree: 2, depth: 3, cutoff: 5.0, neighbours: 20, hidden: 64}
inputs:
  z: category(elements)
  pos: position
layers:
  - update: embed(z, width, name=embedding)
  - repeat: depth - 1
    update: nequip(h, z, pos, width, cutoff, degree, degree, neighbours, hidden, name=blocks)
  - update: nequip(h, z, pos, width, cutoff, 0, degree, neighbours, hidden, name=last)
  - pool:
      energy: sum(linear(h, 1, name=readout))
  - update:
      force: -grad(energy, pos)
      stress: stress(energy)
outputs:
  energy: scalar per sample
  force: vector
  stress: matrix per sample
