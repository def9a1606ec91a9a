name: SetTransformer
description: >
  The Set Transformer (Lee et al., 2019). Elements attend to a few inducing points and these to the
  elements, so the cost is linear in the set's size. One learned seed then attends to them all.
domain: set
symmetry: permutation
use: attention
params: {features: 3, width: 64, heads: 4, points: 16, depth: 2, classes: 10}
nodes:
  inducing: points
  seed: 1
define:
  block(queries, source):
    layers:
      - update:
          - layer_norm(queries + attend(queries, source, heads, name=attention), name=norm1)
          - layer_norm(h + relu(linear(h, width, name=net)), name=norm2)
  induced(x): block(x, block(tokens(inducing, width, name=points), x, name=gather), name=scatter)
inputs:
  x: scalar(features)
layers:
  - update: linear(x, width, name=encode)
  - repeat: depth
    update: induced(h, name=layers)
  - pool: mean(block(tokens(seed, width, name=seeds), h, name=readout))
  - update: linear(h, classes, name=decode)
outputs:
  h: scalar(classes) per sample
