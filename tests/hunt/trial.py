"""What must be true of any spec."""

from unittest import mock

import torch

import blueprint
from blueprint.compiler import compile_program
from blueprint.ir.inspect import inconsistencies
from blueprint.testing import example_inputs, search
from blueprint.testing.choices import jittered
from tests.support import built, derivatives

EXAMPLES = 4
VERDICTS = ("accepted", "accepted, unjudged", "refused, broken", "refused, unbroken")


class Fault(Exception):
    pass


def _differ(found, expected, tolerance):
    scale = max([1e-3, *(float(x.detach().abs().max()) for x in expected if x.numel())])
    return any(
        one.shape != other.shape or not ((one - other).abs() <= tolerance * scale).all()
        for one, other in zip(found, expected, strict=True)
    )


def _jiggled(arguments):
    return {
        name: jittered(x, 1e-13) if torch.is_tensor(x) and x.is_floating_point() else x
        for name, x in arguments.items()
    }


def compare_backends(spec, backends):
    """False if the reference itself has no finite, stable answer to compare with."""
    arguments = example_inputs(spec, padded=True)
    reference = built(spec, "reference")
    expected = derivatives(reference, arguments)
    if not all(x.isfinite().all() for x in expected):
        return False
    for backend in backends:
        if _differ(derivatives(built(spec, backend), arguments), expected, 1e-8):
            nearby = (derivatives(reference, _jiggled(arguments)) for _ in range(8))
            if any(_differ(x, expected, 1e-9) for x in nearby):
                return False
            raise Fault(f"{backend} differs from reference")
    return True


def verified(spec, examples=EXAMPLES, **options):
    """Without shrinking the inputs, which would take most of the hunt's time."""
    with mock.patch.object(search, "_SHRINK_RUNS", 0):
        return blueprint.verify(spec, backend="torch", examples=examples, **options)


def try_refused(spec, errors):
    if not all(x.span.end > x.span.start and (x.help or x.kind != "symmetry") for x in errors):
        raise Fault("a diagnostic has no place or no help")
    result = verified(spec, 3 * EXAMPLES, unchecked=True)
    return "refused, unbroken" if result.ok else "refused, broken"


def try_accepted(spec, report, backends):
    if inconsistencies(compile_program(report, "torch").program):
        raise Fault("a rewrite left inconsistent types")
    result = verified(spec)
    if not result.ok:
        raise Fault(f"accepted, but {result.counterexample}")
    is_judged = compare_backends(spec, backends) and any(
        x.status == "holds" for x in result.outcomes
    )
    return "accepted" if is_judged else "accepted, unjudged"


def try_spec(spec, backends=("torch", "native")):
    """The verdict. Any exception is a fault of Blueprint's."""
    try:
        report = blueprint.check(spec)
    except blueprint.SpecError as error:
        return try_refused(spec, [x for x in error.diagnostics if x.severity == "error"])
    return try_accepted(spec, report, backends)
