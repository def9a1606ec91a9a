"""Hard inputs for the trials: `verify`'s styles as whole batches, and odd layouts in memory."""

import torch

from blueprint.testing.choices import Choices
from blueprint.testing.setting import accepted, read_loosely, real_inputs, world_for
from blueprint.testing.styles import ORDINARY


def world_of(spec):
    return world_for(*read_loosely(spec, None), strict=True)


def drawn(spec, random, style=ORDINARY, samples=None):
    """A lone sample, or a batch, which is padded where the domain pads."""
    signature, report = read_loosely(spec, None)
    world = world_for(signature, report, strict=True)
    choices = Choices(random.randint, 0, style, real_inputs(signature, edges_only=True))
    samples = samples or random.choice([1, 2, 2])
    batch = world.batch(choices, samples, padded=samples > 1)
    arguments = accepted(signature, report, batch.arguments)
    if signature.domain.name == "grid" and world.multiple > 1 and random.random() < 0.6:
        arguments = _with_odd_sizes(arguments, signature)
    return arguments


def _with_odd_sizes(arguments, signature):
    """With one more cell along the last axis, on a grid whose blocks needn't divide it."""
    if not signature.domain.shape.takes_any_size or signature.domain.size:
        return arguments
    images = {x.name: arguments[x.name] for x in signature.inputs if x.per == "node"}
    return arguments | {name: torch.cat([x, x[..., :1]], -1) for name, x in images.items()}


def completely_joined(arguments):
    """Every node of a lone graph sends to every node."""
    nodes = torch.arange(len(arguments["x"]))
    return arguments | {"edge_index": torch.cartesian_prod(nodes, nodes).T}


def _lazily_negated(x):
    """As `z.conj().imag` is. Its memory holds the opposite sign."""
    return torch._neg_view(-x) if x.is_floating_point() else x


def _strided(x):
    return torch.stack([x, torch.zeros_like(x)], -1)[..., 0]


def _axes_reversed(x):
    order = list(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


def _unaligned(x):
    return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)


def _expanded(x):
    """Every row is the same memory. The first sample's padding must not bring NaN to the others."""
    return x[:1].nan_to_num(0, 0, 0).expand_as(x) if x.is_floating_point() and x.dim() > 1 else x


LAYOUTS = (_lazily_negated, _strided, _axes_reversed, _unaligned, _expanded)


def laid_out(arguments, layout):
    return {name: layout(x) if torch.is_tensor(x) else x for name, x in arguments.items()}
