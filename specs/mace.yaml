name: MACE
description: >
  MACE (Batatia et al., 2022), an interatomic potential with messages of many bodies. z is the
  atomic number. Each of its two blocks adds to the energy.
domain: graph
symmetry: [permutation, E(3), lattice]
use: atoms
params:
  elements: 20
  width: 32
  degree: 1
  angular: 3
  order: 3
  cutoff: 5.0
  neighbours: 20
  hidden: 64
inputs:
  z: category(elements)
  pos: position
layers:
  - update:
      - embed(z, width, name=embedding)
      - mace(h, z, pos, width, cutoff, degree, angular, order, neighbours, hidden, name=first)
      - near: linear(h, scalar(1), name=first_readout)
      - mace(h, z, pos, width, cutoff, 0, angular, order, neighbours, hidden, name=second)
      - far: mlp(only(h, scalar), 16, 1, act=silu, bias=false, name=second_readout)
  - pool:
      energy: sum(near + far)
  - update:
      force: -grad(energy, pos)
      stress: stress(energy)
outputs:
  energy: scalar per sample
  force: vector
  stress: matrix per sample
