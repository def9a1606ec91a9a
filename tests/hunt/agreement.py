"""Trials in float64: the back ends agree with `reference`, and `reference` with itself.

Each raises `Fault`, or says whether there was anything to judge.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from inspect import signature
from threading import Barrier

import torch

import blueprint
from blueprint.testing.choices import Choices, jittered
from blueprint.testing.styles import Style
from blueprint.testing.trials import largest, relative_error
from blueprint.testing.worlds.batches import with_reals
from tests.devices import standin
from tests.hunt.builds import built
from tests.hunt.fault import Fault
from tests.hunt.inputs import LAYOUTS, drawn, laid_out, world_of
from tests.hunt.specs import is_accepted
from tests.support import as_tuple, on_device, redraw

# The gradient of a loss with corners is piecewise constant, so autograd gives its derivative as
# a tensor of zeros that has no memory.
LOSSES = {
    "smooth": lambda x: (x * x.sin()).sum(),
    "L1": lambda x: (x - 0.3).abs().sum(),
    "linear": torch.sum,
}


def _is_finite(tensors):
    return all(x.isfinite().all() for x in tensors)


def _differ(found, expected, tolerance):
    scale = max([1e-3, *(largest(x.detach()) for x in expected)])
    return any(
        one.shape != other.shape or not ((one - other).abs() <= tolerance * scale).all()
        for one, other in zip(found, expected, strict=True)
    )


def _gradients(total, leaves, create_graph=False):
    if not (leaves and torch.is_tensor(total) and total.requires_grad):
        return [torch.zeros_like(x) for x in leaves]
    return torch.autograd.grad(total, leaves, create_graph=create_graph, materialize_grads=True)


def dense(outputs):
    return [x.to_dense() for x in as_tuple(outputs)]


def outputs_of(model, arguments):
    with torch.no_grad():
        return dense(model(**arguments))


def _derivatives(model, arguments, loss, order):
    """The outputs, the loss's gradients, and those of a penalty on the inputs' gradients."""
    arguments = with_reals(arguments, lambda x: x.detach().requires_grad_())
    inputs = [x for x in arguments.values() if torch.is_tensor(x) and x.requires_grad]
    leaves = inputs + [x for _, x in sorted(model.named_parameters())]
    outputs = dense(model(**arguments))
    first = _gradients(sum(map(loss, outputs)), leaves, create_graph=order > 1)
    if order == 1:
        return [*outputs, *first]
    return [
        *outputs,
        *first,
        *_gradients(sum(x.square().sum() for x in first[: len(inputs)]), leaves),
    ]


@cache
def _standin():
    """It stays for good, so only the hunt's own worker may ask for it."""
    return standin.install()


def _measured(spec, backend, measure, arguments, training):
    if backend != standin.NAME:
        return measure(built(spec, backend).train(training), arguments)
    _standin()
    model = built(spec, "auto").train(training).to(backend)
    return [x.cpu() for x in measure(model, on_device(arguments, backend))]


def _agree(spec, backends, measure, arguments, what, training=False):
    """False if the reference itself has no finite, stable answer to compare with."""
    reference = built(spec, "reference").train(training)
    try:
        expected = measure(reference, arguments)
    except ValueError:  # such as a flat face, or `batch_norm` of a single row
        return False
    if not _is_finite(expected):
        return False
    for backend in backends:
        if _differ(_measured(spec, backend, measure, arguments, training), expected, 1e-7):
            for _ in range(12):
                with torch.no_grad():
                    for weight in reference.parameters():
                        weight.copy_(jittered(weight, 1e-13))
                nearby = with_reals(arguments, partial(jittered, amount=1e-13))
                if _differ(measure(reference, nearby), expected, 1e-8):
                    return False
            raise Fault(f"{backend} differs from reference, {what}")
    return True


def derivatives(spec, backends, random):
    """Values, and first and second derivatives, through losses with and without corners."""
    judged = []
    for name, loss in LOSSES.items():
        arguments = drawn(spec, random, Style(ties=random.random() < 0.3))
        for order in (1, 2):
            measure = partial(_derivatives, loss=loss, order=order)
            what = f"to order {order} of the {name} loss"
            judged.append(_agree(spec, backends, measure, arguments, what))
    if any(f"{name}(" in str(spec) for name in ("grad", "stress")):  # its kernels may form a chain
        judged.append(_agree(spec, backends, outputs_of, arguments, "without gradients"))
    return any(judged)


def _with_a_hook(model, arguments, place):
    """The derivatives while one layer's result is changed, which turns off the rewrites near it."""
    layers = [x for x in model.modules() if isinstance(x, torch.nn.Linear)]
    layer = layers[int(place * len(layers))]
    with layer.register_forward_hook(lambda layer, args, result: 1.5 * result):
        return _derivatives(model, arguments, LOSSES["smooth"], order=1)


def rounds(spec, backends, random):
    measure, arguments = partial(_with_a_hook, place=random.random()), drawn(spec, random)
    is_judged = _agree(spec, backends, measure, arguments, "with a hook on one layer")
    return derivatives(spec, backends, random) or is_judged


def finite_gradients(spec, backends, random):
    """Where the outputs are finite and nearly linear about an input, so are the gradients."""
    arguments = drawn(spec, random, Style(ties=random.random() < 0.3))
    reference = built(spec, "reference")
    here = outputs_of(reference, arguments)
    if not _is_finite(here) or max(map(largest, here)) > 1e6:
        return False
    for backend in ("reference", *backends):
        if not _is_finite(_derivatives(built(spec, backend), arguments, torch.sum, order=1)):
            nearby = outputs_of(reference, with_reals(arguments, partial(jittered, amount=1e-9)))
            if _differ(nearby, here, 1e-6):
                return False
            raise Fault(f"a smooth, finite output has a gradient that is not finite, on {backend}")
    return True


def layouts(spec, backends, random):
    """How a tensor lies in memory changes nothing."""
    given, judged = drawn(spec, random), []
    measure = partial(_derivatives, loss=LOSSES["smooth"], order=1)
    for layout in LAYOUTS:
        what = f"on inputs that are{layout.__name__.replace('_', ' ')}"
        judged.append(_agree(spec, backends, measure, laid_out(given, layout), what))
    return any(judged)


def infinities(spec, backends, random):
    """One number of the input is infinite or NaN. The same outputs are finite on each back end."""
    arguments, reference = drawn(spec, random), built(spec, "reference")
    models = {backend: built(spec, backend) for backend in backends}
    for name in spec["inputs"]:
        for extreme in (torch.inf, -torch.inf, torch.nan):
            x = arguments[name].clone()
            x.view(-1)[random.randrange(x.numel())] = extreme
            try:
                (expected,) = outputs_of(reference, arguments | {name: x})
            except ValueError:
                return False
            for backend, model in models.items():
                (found,) = outputs_of(model, arguments | {name: x})
                if not torch.equal(found.isfinite(), expected.isfinite()):
                    raise Fault(f"{backend} differs from reference, with {extreme} in {name}")
    return True


def training(spec, backends, random):
    """In training mode the back ends agree, and a causal model is still causal."""
    if any(f"{name}(" in str(spec) for name in ("dropout", "noise", "sample")):
        return False
    world, model = world_of(spec), built(spec, "reference").train()
    causal = [claim for claim in world.signature.domain.claims if claim.name == "causal"]
    for claim in causal * 3:
        sample, element = world.case(Choices(random.randint), claim)
        batches = world.collate([sample]), element.batch(world, sample)
        try:
            ends = [outputs_of(model, _taken(model, x.arguments)) for x in batches]
        except ValueError:
            continue
        for field, *pair in zip(world.signature.outputs, *ends, strict=True):
            read = (x.read(field, y) for x, y in zip(batches, pair, strict=True))
            if (
                1e-4
                < relative_error(*world.compare((sample, element), field, *read), 1e-3)
                < torch.inf
            ):
                raise Fault("in training, an output moves when a later step changes")
    return _agree(spec, backends, outputs_of, drawn(spec, random), "in training", training=True)


def _taken(model, arguments):
    return {name: x for name, x in arguments.items() if name in signature(model.forward).parameters}


def threads(spec, backends, random):
    """Four threads build and call one new spec at once."""
    spec = {**spec, "name": f"Model{random.getrandbits(60)}"}
    arguments, start = drawn(spec, random), Barrier(4)

    def run(backend):
        start.wait()
        return outputs_of(redraw(blueprint.build(spec, backend=backend).double()).eval(), arguments)

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            first, *others = pool.map(run, backends[-1:] * 4)
    finally:
        sys.setswitchinterval(usual)
    if _is_finite(first) and any(_differ(x, first, 1e-12) for x in others):
        raise Fault("threads get different outputs")
    return _is_finite(first)


def folding(spec, backends, random):
    """A formula of params gives what it gives when they are inputs."""
    given = {"one": 1.0, **spec["params"]}
    unfolded = {**spec, "params": {}, "inputs": dict.fromkeys(given, "scalar(1)")}
    if not is_accepted(unfolded):  # the function wants a constant
        return False
    arguments = {name: torch.tensor([[x]], dtype=torch.float64) for name, x in given.items()}
    arguments["edge_index"] = torch.zeros(2, 0, dtype=torch.long)
    models = [built(x, "reference") for x in (spec, unfolded)]
    (folded,), (computed,) = (outputs_of(x, _taken(x, arguments)) for x in models)
    if not torch.allclose(folded, computed, rtol=1e-8, atol=0, equal_nan=True):
        raise Fault(f"folding gives {folded.tolist()}, and the module {computed.tolist()}")
    return True
