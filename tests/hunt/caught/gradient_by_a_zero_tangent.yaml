# It was accepted, as a zero needs no transport. Its gradient does.
domain: mesh
symmetry: gauge
inputs: {x: scalar}
layers:
  - update: {z: x * zeros(tangent(1))}
  - message: dot(z_j, direction)
    aggregate: sum
  - pool: {e: sum(h)}
  - update:
      f: norm(grad(e, z))
outputs: {f: scalar}
