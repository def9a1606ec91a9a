name: PeriodicPaiNN
description: >
  PaiNN (Schütt, Unke and Gastegger, 2021) for crystals. Beside specs/painn.yaml it has only the
  claim `lattice`, and the stress.
domain: graph
symmetry: [permutation, E(3), lattice]
params: {elements: 10, width: 16, depth: 2, bases: 8, cutoff: 5.0}
inputs:
  z: category(elements)
  pos: position
layers:
  - update:
      h: embed(z, width, name=embedding)
      v: zeros(vector(width))
  - repeat: depth
    layers:
      - neighbors: radius(pos, cutoff)
        let:
          r: pos_j - pos_i
          d: norm(r)
          filter: linear(rbf(d, bases, cutoff), 3 * width, name=radial) * envelope(d, cutoff)
          w: filter * mlp(h_j, width, 3 * width, act=silu, name=context)
        update:
          h: h + sum(w[:width])
          v: v + sum(w[width:2 * width] * v_j + w[2 * width:] * unit(r))
      - let:
          a: linear(v, width, name=mix_u)
          b: linear(v, width, name=mix_v)
          length: sqrt(dot(b, b) + 1e-8)  # norm(b), without its corner at 0
          gate: mlp(concat(h, length), width, 3 * width, act=silu, name=gates)
        update:
          h: h + gate[:width] + gate[width:2 * width] * dot(a, b)
          v: v + gate[2 * width:] * a
  - pool:
      energy: sum(mlp(h, width // 2, 1, act=silu, name=readout))
  - update:
      force: -grad(energy, pos)
      stress: stress(energy)
outputs:
  energy: scalar per sample
  force: vector
  stress: matrix per sample
