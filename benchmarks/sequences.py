"""Training speed of the LSTM and Transformer specs, against the same models in torch.nn.

Run as `python -m benchmarks.sequences`.
"""

from pathlib import Path

import torch
from torch import nn

import blueprint
from benchmarks.measure import backward_step, print_table, race, usual_options

SPECS = Path(__file__).parent.parent / "specs"
BATCH, STEPS, FEATURES, WIDTH, CLASSES, VOCABULARY = 32, 128, 32, 128, 9, 256


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(FEATURES, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, x, mask=None):
        # On the CPU this is several times faster than a PackedSequence.
        h = self.lstm(x)[0]
        return self.head(h[:, -1] if mask is None else h[torch.arange(len(h)), mask.sum(1) - 1])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(FEATURES, WIDTH, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * WIDTH, CLASSES)

    def forward(self, x):
        return self.head(self.lstm(x)[0])


class Gru(nn.GRU):
    def __init__(self):
        super().__init__(FEATURES, WIDTH, batch_first=True)

    def forward(self, x):
        return super().forward(x)[0]


def encoder(dropout, **options):
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout, batch_first=True, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


class Decoder(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = encoder(dropout, norm_first=True)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))
        angles = torch.arange(STEPS)[:, None] * 10000 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.positions = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
        self.future = nn.Transformer.generate_square_subsequent_mask(STEPS)

    def forward(self, tokens):
        h = self.embedding(tokens) + self.positions
        return self.head(self.layers(h, self.future, is_causal=True))


def workloads():
    """A title, the spec, its params, the peer and the arguments of both."""
    x, wide = torch.randn(BATCH, STEPS, FEATURES), torch.randn(BATCH, STEPS, WIDTH)
    mask = torch.arange(STEPS) < torch.randint(STEPS // 2, STEPS + 1, (BATCH, 1))
    tokens = torch.randint(VOCABULARY, (BATCH, STEPS))
    sizes = {"features": FEATURES, "hidden": WIDTH, "classes": CLASSES}
    yield "LSTM", "lstm", sizes, Classifier(), (x,)
    yield "LSTM, with a mask", "lstm", sizes, Classifier(), (x, mask)
    yield "bidirectional LSTM", "bidirectional_lstm", sizes, Tagger(), (x,)
    yield "hand-written GRU cell", "gru_cell", {"features": FEATURES, "n": WIDTH}, Gru(), (x,)
    for p in (0.0, 0.1):
        sizes = {"width": WIDTH, "dropout": p}
        yield f"Transformer encoder, dropout {p}", "transformer", sizes, encoder(p), (wide,)
        yield f"causal decoder, dropout {p}", "transformer_decoder", sizes, Decoder(p), (tokens,)


def main():
    options = usual_options(__doc__, 5)
    rows = []
    for title, spec, params, peer, arguments in workloads():
        if options.only in title:
            model = blueprint.build(SPECS / f"{spec}.yaml", params)
            steps = {x: backward_step(x, *arguments) for x in (peer, model)}
            theirs, ours = race(steps, options.seconds).values()
            rows.append(
                [title, f"{1e3 * theirs:.1f}", f"{1e3 * ours:.1f}", f"{theirs / ours:.2f}x"]
            )
    print_table(["model", "torch.nn (ms)", "Blueprint (ms)", "speed"], rows)


if __name__ == "__main__":
    main()
