"""The trial of a spec's claims: the checker against `verify`."""

from unittest import mock

import blueprint
from blueprint.compiler import source_of
from blueprint.ir.validation import InvalidProgram, validate
from blueprint.testing import search, verification
from blueprint.testing.styles import ORDINARY, STYLES, Style
from tests.hunt.fault import Fault

EXAMPLES = 4


def _verified(spec, examples, seed, styles=STYLES, **options):
    """Without shrinking the inputs, which would take most of the hunt's time."""
    # On some inputs no phase is better than another, as the claim's condition says.
    styles = [x for x in styles if not (x.ties and "adaptive" in str(spec))]
    with (
        mock.patch.object(search, "_SHRINK_RUNS", 0),
        mock.patch.object(verification, "STYLES", styles),
    ):
        return blueprint.verify(spec, backend="torch", examples=examples, seed=seed, **options)


def _try_refused(spec, errors, seed):
    if not all(x.span.end > x.span.start and (x.help or x.kind != "symmetry") for x in errors):
        raise Fault("a diagnostic has no place or no help")
    result = _verified(spec, 3 * EXAMPLES, seed, unchecked=True)
    return "refused, unbroken" if result.ok else "refused, broken"


def validated(name, program):
    try:
        validate(program)
    except InvalidProgram as error:
        raise Fault(f"after {name}, {error}") from None


def _holds(result):
    if not result.ok:
        raise Fault(f"accepted, but {result.counterexample}")
    return any(x.status == "holds" for x in result.outcomes)


def try_claims(spec, backends, random):
    seed = random.randrange(1000)
    try:
        report = blueprint.check(spec)
    except blueprint.SpecError as error:
        return _try_refused(spec, [x for x in error.diagnostics if x.severity == "error"], seed)
    for backend in ("torch", "native"):
        source_of(report, backend, validated)
    return _holds(_verified(spec, EXAMPLES, seed))


def try_shapes(spec, backends, random):
    """The claims again, on many more symmetric shapes."""
    styles = [ORDINARY, Style(share=8, ties=True)]
    return _holds(_verified(spec, 2, random.randrange(1000), styles))
