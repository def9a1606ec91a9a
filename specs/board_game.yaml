name: BoardGame
description: >
  A policy and a value for a square board, as in AlphaZero (Silver et al., 2018). A turned or
  mirrored position gets the turned policy and the same value. The value reads the flattened board,
  so it can tell a corner from the centre.
domain: grid(2, size=side)
symmetry: D4
params: {side: 9, planes: 3, width: 8, depth: 2}
inputs:
  board: scalar(planes)
layers:
  - update: relu(batch_norm(conv(board, width, bias=false)))
  - repeat: depth
    update:
      inner: relu(batch_norm(conv(h, width, bias=false)))
      h: relu(h + batch_norm(conv(inner, width, bias=false)))
  - update:
      policy: linear(h, scalar(1))
  - pool:
      cells: flatten(relu(linear(h, scalar(2))), side * side)
  - update:
      value: tanh(linear(relu(linear(cells, regular(width))), scalar(1)))
outputs:
  policy: scalar
  value: scalar per sample
