name: TypedRGCN
description: >
  The relational GCN (Schlichtkrull et al., 2018) for many relations. Each edge's type chooses its
  weights, and a node takes a mean over its edges of each type. Gives node logits.
domain: graph
symmetry: permutation
params: {features: 16, hidden: 32, classes: 7, relations: 10}
define:
  rgcn(x, n, kind):
    layers:
      - let:
          count: sum(one_hot(kind))
        message: 1 / count_i[kind] * linear(x_j, n, by=kind, bias=false, init=glorot, name=near)
        aggregate: sum
        update: m + linear(x, n, init=glorot, name=root)
inputs:
  x: scalar(features)
  edge_type: category(relations) per edge
layers:
  - update: relu(rgcn(x, hidden, edge_type, name=conv1))
  - update: rgcn(h, classes, edge_type, name=conv2)
outputs:
  h: scalar(classes)
