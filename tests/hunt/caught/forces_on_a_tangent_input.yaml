# It was accepted, though a frame moves with `pos` in a way that depends on the numbering.
domain: mesh
symmetry: permutation
inputs: {v: tangent}
layers:
  - message: dot(v_i, transport(v_j))
    aggregate: sum
  - pool: {e: sum(h)}
  - update:
      f: grad(e, pos)
outputs: {f: vector}
