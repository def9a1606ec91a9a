description: >
  PyTorch Geometric's layers at their defaults. Each gives n channels in all. Between two node
  sets, x lies on the senders and `to` on the receivers.
define:
  propagate(x, neighbors=edges + self):
    description: A GCN's sum over neighbours, which has no weights.
    layers:
      - neighbors: neighbors
        message: x_j * inv_sqrt(degree_i * degree_j)
        aggregate: sum

  gcn(x, n, neighbors=edges):
    description: GCNConv.
    layers:
      - update:
          - linear(x, n, bias=false, init=glorot, name=lin)
          - bias(propagate(h, others(neighbors) + self), name=bias)

  sage(x, n, neighbors=edges, to=x):
    description: SAGEConv.
    layers:
      - neighbors: neighbors
        message: x_j
        aggregate: mean
        update: linear(m, n, name=lin_l) + linear(to, n, bias=false, name=lin_r)

  gin(x, n, neighbors=edges, to=x):
    description: GINConv, around two linear maps with a relu between them.
    layers:
      - neighbors: neighbors
        message: x_j
        aggregate: sum
        update: mlp(to + m, n, n, name=nn)

  gat(x, n, heads=1, neighbors=edges):
    description: GATConv.
    layers:
      - neighbors: others(neighbors) + self
        let:
          z: linear(x, n, bias=false, init=glorot, name=lin)
          source: linear(z, heads, groups=heads, bias=false, init=glorot, name=att_src)
          target: linear(z, heads, groups=heads, bias=false, init=glorot, name=att_dst)
        attention: leaky_relu(source_j + target_i, 0.2)
        message: z_j
        aggregate: sum
        update: bias(m, name=bias)

  gatv2(x, n, heads=1, neighbors=edges):
    description: GATv2Conv.
    layers:
      - neighbors: others(neighbors) + self
        let:
          source: linear(x, n, init=glorot, name=lin_l)
          target: linear(x, n, init=glorot, name=lin_r)
          both: leaky_relu(source_j + target_i, 0.2)
        attention: linear(both, heads, groups=heads, bias=false, init=glorot, name=att)
        message: source_j
        aggregate: sum
        update: bias(m, name=bias)
