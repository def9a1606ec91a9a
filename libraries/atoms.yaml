description: >
  The blocks of interatomic potentials. Each looks for its neighbours within `cutoff`, in a molecule
  or, under the claim `lattice`, in a crystal. `neighbours` is about how many an atom has.
define:
  radial(d, n, cutoff, basis=8, hidden=64):
    description: n learned functions of a distance, which go smoothly to 0 at the cutoff.
    layers:
      - update:
          - bessel(d, basis, cutoff) * envelope(d, cutoff, p=6) * cutoff
          - silu(linear(h, hidden, bias=false, init=normal(basis ** -0.5), name=first))
          - silu(linear(h, hidden, bias=false, init=normal(1.7 * hidden ** -0.5), name=second))
          - linear(h, n, bias=false, init=normal(1.7 * hidden ** -0.5), name=last)

  convolve(x, pos, cutoff, angular, degree, neighbours=20, basis=8, hidden=64):
    description: >
      The sum over neighbours of x times the harmonics up to `angular`, with a radial weight for
      each path up to `degree`.
    layers:
      - neighbors: radius(pos, cutoff)
        let:
          r: pos_j - pos_i
          paths: product(x_j, harmonics(r, angular), degree=degree, parity=natural)
        message: paths * radial(norm(r), channels(paths), cutoff, basis, hidden, name=radial)
        aggregate: sum
        update: m * (1 / neighbours)
