# expect: exact
domain: sequence
symmetry: [causal, permutation]
nodes:
  memory: set
inputs:
  x: scalar(8)
  y: scalar(8) per memory
layers:
  - neighbors: where(past, index_i - index_j < 3)
    let:
      q: rope(linear(x, 8), index, heads=2)
      k: rope(linear(x, 8), index, heads=2)
    attention: dot(q_i, k_j, heads=2)
    message: linear(x_j, 8)
    aggregate: sum
  - neighbors: all(memory, node)
    attention: dot(linear(h_i, 8), linear(y_j, 8), heads=2)
    message: linear(y_j, 8)
    aggregate: sum
    update: h + m
outputs:
  h: scalar(8)
