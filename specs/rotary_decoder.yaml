name: RotaryDecoder
description: >
  A language model with rotary positions (Su et al., 2021) and a sliding window, as in Mistral
  (Jiang et al., 2023). Its embedding also scores the next token.
domain: sequence
symmetry: causal
params: {vocabulary: 256, width: 64, heads: 4, inner: 3 * width, depth: 2, reach: 16}
inputs:
  tokens: category(vocabulary)
layers:
  - update: embed(tokens, width, init=normal(0.02), name=embedding)
  - repeat: depth
    neighbors: where(past, index_i - index_j < reach)
    let:
      z: rms_norm(h, eps=1e-6, name=norm1)
      q: rope(linear(z, width, bias=false, name=query), index, heads)
      k: rope(linear(z, width, bias=false, name=key), index, heads)
    attention: dot(q_i, k_j, heads=heads) / sqrt(width / heads)
    message: linear(z_j, width, bias=false, name=value)
    aggregate: sum
    update:
      - h: h + linear(m, width, bias=false, name=out)
      - z: rms_norm(h, eps=1e-6, name=norm2)
      - wide: silu(linear(z, inner, bias=false, name=gate)) * linear(z, inner, bias=false, name=up)
      - h: h + linear(wide, width, bias=false, name=down)
  - update:
      scores: linear(rms_norm(h, eps=1e-6, name=norm), vocabulary, bias=false, name=embedding)
outputs:
  scores: scalar(vocabulary)
