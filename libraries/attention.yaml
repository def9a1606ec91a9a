description: Attention between any two node sets.
define:
  attend(queries, source, heads=1, neighbors=all(source, queries), dropout=0):
    description: nn.MultiheadAttention. The result lies where the queries do, and is as wide.
    layers:
      - neighbors: neighbors
        let:
          width: channels(queries)
          q: linear(queries, width, init=glorot, name=q_proj)
          k: linear(source, width, init=glorot, name=k_proj)
          v: linear(source, width, init=glorot, name=v_proj)
        attention: dot(q_i, k_j, heads=heads) / sqrt(width / heads)
        attention_dropout: dropout
        message: v_j
        aggregate: sum
        update: linear(m, width, name=out_proj)
