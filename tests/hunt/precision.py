"""Trials in float32 and float16, whose errors are measured against float64.

Each raises `Fault`, or says whether there was anything to judge.
"""

import math
from functools import partial

import torch
from torch.overrides import TorchFunctionMode

from blueprint.testing.choices import jittered
from blueprint.testing.styles import Style
from blueprint.testing.trials import largest
from blueprint.testing.worlds.batches import with_reals
from tests.hunt.agreement import dense, outputs_of
from tests.hunt.builds import built
from tests.hunt.fault import Fault
from tests.hunt.inputs import completely_joined, drawn

WORSE = 30  # how many times the error of its yardstick a back end may have


class _CorrectlyRounded(TorchFunctionMode):
    """Each operation works in float64, and keeps the digits of a narrower type, in any range."""

    def __init__(self, dtype):
        super().__init__()
        self.unit = torch.finfo(dtype).eps / 2

    def __torch_function__(self, func, types, args=(), kwargs=None):
        x = func(*args, **kwargs or {})
        # What has no gradient, such as a search for neighbours, minds its own rounding.
        if not (torch.is_tensor(x) and x.grad_fn and x.layout is torch.strided):
            return x
        if x._is_view() or any(x is arg for arg in args):
            return x
        mantissa, exponent = x.detach().frexp()
        error = (mantissa / self.unit).round() * self.unit - mantissa
        return x + torch.ldexp(error, exponent.double()).nan_to_num(0)


class _Comparison:
    """One input, with the weights and the input rounded to the narrow type on all sides."""

    def __init__(self, spec, arguments, dtype):
        self.spec, self.dtype = spec, dtype
        self.arguments = with_reals(arguments, lambda x: x.to(dtype).double())
        self.wide = built(spec, "reference").to(dtype).double()
        self.exact = outputs_of(self.wide, self.arguments)
        self.size = max(map(largest, self.exact))

    def fits(self):
        return all((x.abs() < torch.finfo(self.dtype).max / 2).all() for x in self.exact)

    def _error(self, outputs):
        pairs = zip(outputs, self.exact, strict=True)
        errors = (largest(x.detach().double() - y) for x, y in pairs)
        return max(math.inf if math.isnan(error) else error for error in errors)

    def error_of(self, backend):
        model = built(self.spec, backend).to(self.dtype)
        return self._error(
            outputs_of(model, with_reals(self.arguments, lambda x: x.to(self.dtype)))
        )

    def unavoidable(self):
        """The error of the formula as written, if every step of it is as good as can be."""
        info = torch.finfo(self.dtype)
        arguments = with_reals(self.arguments, lambda x: x.clone().requires_grad_())
        with _CorrectlyRounded(self.dtype):
            outputs = dense(self.wide(**arguments))
        return max(self._error(outputs), info.eps * self.size, info.tiny)

    def sensitivity(self):
        """What an error in the last digit of the inputs does."""
        nudge = partial(jittered, amount=torch.finfo(self.dtype).eps)
        return self._error(outputs_of(self.wide, with_reals(self.arguments, nudge)))


def float32(spec, backends, random):
    """No back end loses digits that `reference` keeps, even far from 0."""
    judged, losses = False, dict.fromkeys(backends, 0)
    for _ in range(4):
        offset = 10 ** random.uniform(3, 6) if random.random() < 0.8 else 0
        given = drawn(spec, random, Style(ties=random.random() < 0.2))
        # One input at a time, as another that is far from 0 would drown the loss.
        name = random.choice(["x", *(x for x in given if x in spec["inputs"] or x == "pos")])
        if name not in given:  # nothing reads it
            continue
        moved = with_reals({name: given[name]}, partial(torch.add, other=offset))
        try:
            comparison = _Comparison(spec, given | moved, torch.float32)
            allowed = WORSE * max(comparison.error_of("reference"), comparison.unavoidable())
        except ValueError:  # rounding flattened a face, or the like
            continue
        if not (comparison.fits() and allowed < comparison.size):
            continue
        judged = True
        for backend in backends:
            if (error := comparison.error_of(backend)) > max(allowed, 1e-4 * comparison.size):
                losses[backend] += 1
                # Once may be a near tie, or the luck of the reference.
                if losses[backend] == 2:
                    raise Fault(
                        f"{backend} loses digits in float32, with {name} about {offset:.0e}: "
                        f"an error of {error:.1e}, where reference has {allowed / WORSE:.1e}"
                    )
    return judged


def _is_accurate(spec, backends, arguments, dtype, what):
    """Every back end, `reference` too, is as accurate as the type and the formula allow."""
    try:
        comparison = _Comparison(spec, arguments, dtype)
        allowed = WORSE * max(comparison.unavoidable(), comparison.sensitivity())
    except ValueError:
        return False
    if not (comparison.fits() and allowed < comparison.size):
        return False
    for backend in ("reference", *backends):
        if (error := comparison.error_of(backend)) > allowed:
            if any(error <= WORSE * comparison.sensitivity() for _ in range(20)):
                return False  # a near tie, which the first nudge didn't cross
            raise Fault(
                f"{backend} is inaccurate {what}: an error of {error:.1e} in {comparison.size:.1e}"
            )
    return True


def long_sums(spec, backends, random):
    """Of nearly equal terms, whose rounding errors don't cancel."""
    # A mesh's areas and angles are not what is summed, and so many take seconds to draw.
    nodes = 20_000 if spec["domain"] == "mesh" else 200_000
    level, spread = random.uniform(0.1, 10), random.choice([0, 1e-3])
    given = drawn(spec, random, Style(nodes=nodes))
    own = with_reals({name: given[name] for name in spec["inputs"]}, lambda x: level + spread * x)
    return _is_accurate(spec, backends, given | own, torch.float32, "on a long sum")


def float16(spec, backends, random):
    """Where the inputs and the outputs fit in the type."""
    styles = [Style(), Style(scale=300), Style(scale=300), Style(nodes=1000)]
    if spec["domain"] == "mesh":
        styles = styles[:1]  # the vertices of the others can't be told apart in float16
    inputs = [drawn(spec, random, style) for style in styles]
    if "edge_index" in inputs[0]:
        inputs.append(completely_joined(drawn(spec, random, Style(nodes=300), samples=1)))
    judged = [_is_accurate(spec, backends, x, torch.float16, "in float16") for x in inputs]
    return any(judged)
