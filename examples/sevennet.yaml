name: SevenNet
description: SevenNet-0 (Park et al., 2024), a NequIP for 89 elements whose features have no parity.
domain: graph
symmetry: [permutation, SE(3), lattice]
params: {cutoff: 5.0, fading: 4.5, gain: 1}
define:
  act(x): gain * silu(x)
  fade(s): (cutoff ** 2 - s) ** 2 * (cutoff ** 2 + 2 * s - 3 * fading ** 2)
  block(x, basis, pos, degree, gated):
    layers:
      - neighbors: radius(pos, cutoff)
        let:
          sent: linear(x, irreps(128, 64, 32), bias=false, name=up)
          paths: product(sent_j, harmonics(pos_j - pos_i, 2), degree=degree)
        message: paths * mlp(basis, 64, 64, channels(paths), act=act, bias=false, name=radial)
        aggregate: sum
        update:
          - linear(m, gated, bias=false, name=down) + linear(x, gated, bias=false, name=own)
          - gate(h, act=act)
inputs:
  z: category(119)
  pos: position
layers:
  - neighbors: radius(pos, cutoff)
    let:
      d: norm(pos_j - pos_i)
      smooth: fade(maximum(d, fading) ** 2) / fade(fading ** 2)
    update:
      basis: sin(param(8, name=waves) * d) * (2 / cutoff * smooth / d)
      h: embed(z, 128, name=embedding)
  - repeat: 4
    update: block(h, basis, pos, 2, irreps(224, 64, 32), name=blocks)
  - update: block(h, basis, pos, 0, irreps(128), name=last)
  - let:
      own: linear(h, scalar(1), bias=false, name=readout)
    pool:
      energy: sum(own * embed(z, 1, name=scale) + embed(z, 1, name=shift))
  - update:
      force: -grad(energy, pos)
      stress: stress(energy)
outputs:
  energy: scalar per sample
  force: vector
  stress: matrix per sample
