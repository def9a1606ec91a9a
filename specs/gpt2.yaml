name: GPT2
description: >
  GPT-2 (Radford et al., 2019), with the keys of Hugging Face's checkpoints, which store the
  blocks' matrices transposed. Its embedding also scores the next token.
domain: sequence
symmetry: causal
params: {vocabulary: 256, positions: 1024, width: 64, heads: 4, depth: 2}
define:
  gelu_tanh(x): x * sigmoid(2 * sqrt(2 / pi) * x * (1 + 0.044715 * x * x))
  block(x):
    layers:
      - neighbors: past
        let:
          qkv: linear(layer_norm(x, name=ln_1), 3 * width, name="attn.c_attn")
        attention: dot(qkv_i[0:width], qkv_j[width:2 * width], heads=heads) / sqrt(width / heads)
        message: qkv_j[2 * width:]
        aggregate: sum
        update:
          - x + linear(m, width, name="attn.c_proj")
          - wide: gelu_tanh(linear(layer_norm(h, name=ln_2), 4 * width, name="mlp.c_fc"))
          - h + linear(wide, width, name="mlp.c_proj")
inputs:
  tokens: category(vocabulary)
layers:
  - update:
      - embed(tokens, width, init=normal(0.02), name="transformer.wte")
      - h + embed(index, width, size=positions, init=normal(0.01), name="transformer.wpe")
  - repeat: depth
    update: block(h, name="transformer.h")
  - update:
      - layer_norm(h, name="transformer.ln_f")
      - scores: linear(h, vocabulary, bias=false, name="transformer.wte")
outputs:
  scores: scalar(vocabulary)
