import torch

from blueprint.runtime.core.attention import attend
from blueprint.runtime.core.nodes import EqualSamples, MaskedSamples


def test_padding_leaves_an_infinite_value_infinite():
    q, v = torch.zeros(2, 1), torch.tensor([[1.0], [torch.inf]])
    for nodes in (EqualSamples(1, 2, q.device), MaskedSamples(torch.tensor([[True, False, True]]))):
        assert attend(q, q, v, nodes, heads=1, scale=1).tolist() == [[torch.inf]] * 2
