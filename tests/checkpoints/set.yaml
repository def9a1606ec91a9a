domain: set
symmetry: [permutation, E(3)]
inputs:
  pos: position
  v: vector(2)
layers:
  - repeat: 2
    shared: true
    message: linear(rbf(norm(pos_j - pos_i), 3, 4), 2) * linear(concat(v_j, pos_j - pos_i), 2)
    aggregate: mean
    update:
      v: layer_norm(batch_norm(m))
outputs:
  v: vector(2)
