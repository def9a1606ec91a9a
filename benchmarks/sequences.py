"""Cells and Transformers, against the same models in torch."""

import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.contest import SPECS, Contest, Peer

BATCH, STEPS, FEATURES, WIDTH, CLASSES, VOCABULARY = 32, 128, 32, 128, 9, 256


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(FEATURES, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, x, mask=None):
        # On the CPU this is several times faster than a PackedSequence.
        h = self.lstm(x)[0]
        if mask is None:
            return self.head(h[:, -1])
        return self.head(h[torch.arange(len(h), device=h.device), mask.sum(1) - 1])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(FEATURES, WIDTH, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * WIDTH, CLASSES)

    def forward(self, x):
        return self.head(self.lstm(x)[0])


class EveryStep(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer = kind(FEATURES, WIDTH, batch_first=True)

    def forward(self, x):
        return self.layer(x)[0]


class LinearRecurrence(nn.Module):
    """h = a * h + b, as a loop over the steps or as a scan in log(steps) rounds."""

    def __init__(self, is_loop):
        super().__init__()
        self.is_loop, self.gates = is_loop, nn.Linear(FEATURES, 2 * WIDTH)

    def forward(self, x):
        a, b = self.gates(x).chunk(2, -1)
        a = a.sigmoid()
        if self.is_loop:
            states = [torch.zeros_like(b[:, 0])]
            for keep, enter in zip(a.unbind(1), b.unbind(1), strict=True):
                states.append(torch.addcmul(enter, keep, states[-1]))
            return torch.stack(states[1:], 1)
        for power in range((STEPS - 1).bit_length()):
            earlier = (0, 0, 2**power, -(2**power))
            a, b = a * F.pad(a, earlier), b + a * F.pad(b, earlier)
        return b


class Alibi(nn.Module):
    def __init__(self):
        super().__init__()
        self.projection = nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, x):
        q, k, v = self.projection(x).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        steps = torch.arange(x.shape[1], device=x.device)
        ago = steps[:, None] - steps
        slopes = 0.25 ** torch.arange(1, 5, device=x.device)[None, :, None, None]
        bias = (-slopes * ago).masked_fill(ago < 0, -torch.inf)
        return F.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).flatten(2)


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
        self.positions = nn.Buffer(torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        self.future = nn.Buffer(nn.Transformer.generate_square_subsequent_mask(STEPS))

    def forward(self, tokens):
        h = self.embedding(tokens) + self.positions
        return self.head(self.layers(h, self.future, is_causal=True))


def one_layer(layer, features=FEATURES, symmetry="causal"):
    return {
        "domain": "sequence",
        "symmetry": symmetry,
        "params": {"n": WIDTH},
        "inputs": {"x": f"scalar({features})"},
        "layers": [layer],
        "outputs": {"h": "scalar(n)"},
    }


LSTM_CELL = {
    "neighbors": "previous",
    "state": {"h": "scalar(n)", "c": "scalar(n)"},
    "let": {"g": "linear(concat(x_i, h_j), 4 * n)"},
    "update": {
        "c": "sigmoid(g[n:2 * n]) * c_j + sigmoid(g[:n]) * tanh(g[2 * n:3 * n])",
        "h": "sigmoid(g[3 * n:]) * tanh(c)",
    },
}
LINEAR_CELL = {
    "neighbors": "previous",
    "state": {"h": "scalar(n)"},
    "update": "sigmoid(linear(x_i, n)) * h_j + linear(x_i, n)",
}
ALIBI = {
    "neighbors": "past",
    "let": {"bias": "0.25 ** (range(4) + 1) * (index_j - index_i)"},
    "attention": "dot(linear(x_i, n), linear(x_j, n), heads=4) / sqrt(n / 4) + bias",
    "message": "linear(x_j, n)",
    "aggregate": "sum",
}


def contests(options):
    def contest(title, spec, peer, *arguments, **params):
        spec = SPECS / f"{spec}.yaml" if isinstance(spec, str) else spec
        return Contest(title, spec, {"torch.nn": Peer(peer)}, [arguments], params)

    x, wide = torch.randn(BATCH, STEPS, FEATURES), torch.randn(BATCH, STEPS, WIDTH)
    mask = torch.arange(STEPS) < torch.randint(STEPS // 2, STEPS + 1, (BATCH, 1))
    sizes = {"features": FEATURES, "hidden": WIDTH, "classes": CLASSES}
    lstm, gru = EveryStep(nn.LSTM), EveryStep(nn.GRU)
    yield contest("LSTM", "lstm", Classifier(), x, **sizes)
    yield contest("LSTM, with a mask", "lstm", Classifier(), x, mask, **sizes)
    yield contest("bidirectional LSTM", "bidirectional_lstm", Tagger(), x, **sizes)
    yield contest("hand-written LSTM cell", one_layer(LSTM_CELL), lstm, x)
    warped = one_layer({"update": "lstm(x, n)"}, symmetry="time_warp")
    yield contest("`lstm` under `time_warp`", warped, lstm, x)
    yield contest("`gru`", one_layer({"update": "gru(x, n)"}), gru, x)
    yield contest("hand-written GRU cell", "gru_cell", gru, x, features=FEATURES, n=WIDTH)
    peers = {"a loop": Peer(LinearRecurrence(True)), "a scan": Peer(LinearRecurrence(False))}
    yield Contest("linear recurrence", one_layer(LINEAR_CELL), peers, [(x,)])
    yield contest("attention with a bias", one_layer(ALIBI, WIDTH), Alibi(), wide)
    tokens = torch.randint(VOCABULARY, (BATCH, STEPS))
    for p, remark in ((0.0, ""), (0.1, ", with dropout")):
        sizes = {"width": WIDTH, "dropout": p}
        yield contest(f"Transformer encoder{remark}", "transformer", encoder(p), wide, **sizes)
        yield contest(f"causal decoder{remark}", "transformer_decoder", Decoder(p), tokens, **sizes)
