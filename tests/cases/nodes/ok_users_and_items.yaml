# expect: exact
domain: graph
symmetry: permutation
nodes:
  item: graph
inputs:
  x: scalar(3)
  y: scalar(5) per item
  buys: edges(node, item)
  rating: scalar(1) per buys
layers:
  - neighbors: buys
    update:
      g: relu(linear(y, 8) + mean(rating * linear(x_j, 8)))
  - neighbors: reverse(buys)
    message: rating * g_j
    aggregate: max
    update: linear(x, 8) + m
  - neighbors: buys
    update:
      score: dot(h_j, g_i)
outputs:
  h: scalar(8)
  g: scalar(8) per item
  score: scalar per buys
