description: >
  The blocks of interatomic potentials. Each finds an atom's neighbours within `cutoff`, in a
  molecule or, under the claim `lattice`, in a crystal. `neighbours` is about how many there are.
  A block gives n channels of each degree up to `degree`, 3 at most. The last one needs only 0.
define:
  radial(d, n, cutoff, basis=8, hidden=64):
    description: n learned functions of a distance, which go smoothly to 0 at the cutoff.
    layers:
      - update:
          - bessel(d, basis, cutoff) * (envelope(d, cutoff, p=6) * cutoff)
          - silu(linear(h, hidden, bias=false, init=normal(1.7 / sqrt(basis)), name=first))
          - silu(linear(h, hidden, bias=false, init=normal(1.7 / sqrt(hidden)), name=second))
          - linear(h, n, bias=false, init=normal(1.7 / sqrt(hidden)), name=last)

  convolve(x, pos, cutoff, angular, degree, neighbours=20, hidden=64):
    description: >
      The sum over neighbours of x times the harmonics up to `angular`, with a radial weight for
      each path up to `degree`.
    layers:
      - neighbors: radius(pos, cutoff)
        let:
          r: pos_j - pos_i
          sent: x / neighbours
          paths: product(sent_j, harmonics(r, angular), degree=degree, parity=natural)
        message: paths * radial(norm(r), channels(paths), cutoff, hidden=hidden, name=radial)
        aggregate: sum

  both_as(type, new, old, z):
    description: The sum of two linear maps. The second has weights for each element.
    layers:
      - update:
          - linear(new, type, bias=false, init=glorot, name=new)
          - h + linear(old, type, bias=false, by=z, init=glorot, name=old)

  nequip(x, z, pos, n, cutoff, degree=2, angular=2, neighbours=20, hidden=64):
    description: An interaction block of NequIP (Batzner et al., 2022).
    layers:
      - update:
          - linear(x, n, bias=false, init=glorot, name=up)
          - convolve(h, pos, cutoff, angular, degree, neighbours, hidden, name=convolution)
          - gate(both_as(irreps(n + n * degree, n * (degree > 0), n * (degree > 1), n * (degree > 2)), h, x, z, name=down))

  mace(x, z, pos, n, cutoff, degree=1, angular=3, order=3, neighbours=20, hidden=64):
    description: An interaction and a product block of MACE (Batatia et al., 2022).
    layers:
      - update:
          - linear(x, n, bias=false, init=glorot, name=up)
          - convolve(h, pos, cutoff, angular, angular, neighbours, hidden, name=convolution)
          - linear(h, n, bias=false, init=glorot, name=density)
          - polynomial(h, order, degree=degree, by=z, name=product)
          - both_as(irreps(n, n * (degree > 0), n * (degree > 1), n * (degree > 2)), h, x, z, name=down)
