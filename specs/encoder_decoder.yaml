name: EncoderDecoder
description: >
  The Transformer (Vaswani et al., 2017), as nn.Transformer has it. `source` and `target` are
  embedded, with their positions, and each step of the target gets a new value.
domain: sequence
symmetry: causal
use: attention
params: {width: 64, heads: 4, inner: 4 * width, depth: 2, dropout: 0.1}
nodes:
  memory: sequence
define:
  feed_forward(x):
    layers:
      - update:
          - dropout(relu(linear(x, inner, name=linear1)), dropout)
          - dropout(linear(h, width, name=linear2), dropout)
  encoder_layer(x):
    layers:
      - update:
          - attend(x, x, heads, dropout=dropout, name=self_attn)
          - layer_norm(x + dropout(h, dropout), name=norm1)
          - layer_norm(h + feed_forward(h, name=net), name=norm2)
  decoder_layer(x, encoded):
    layers:
      - update:
          - attend(x, x, heads, neighbors=past, dropout=dropout, name=self_attn)
          - layer_norm(x + dropout(h, dropout), name=norm1)
          - found: attend(h, encoded, heads, dropout=dropout, name=multihead_attn)
          - layer_norm(h + dropout(found, dropout), name=norm2)
          - layer_norm(h + feed_forward(h, name=net), name=norm3)
inputs:
  source: scalar(width) per memory
  target: scalar(width)
layers:
  - repeat: depth
    update:
      source: encoder_layer(source, name="encoder.layers")
  - update:
      source: layer_norm(source, name="encoder.norm")
      h: target
  - repeat: depth
    update: decoder_layer(h, source, name="decoder.layers")
  - update: layer_norm(h, name="decoder.norm")
outputs:
  h: scalar(width)
