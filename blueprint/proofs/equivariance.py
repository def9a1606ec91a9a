"""The proof for every group that acts on the components of values.

Each value's type says how the group's generators act on it. By induction, it is enough that each
operation's result transforms as its type says if its arguments do. Three rules show that:

1. The coefficients of a multilinear operation commute with the generators.
2. Values that are merged into one tensor have the result's representation.
3. A function that treats each component alike needs a representation that only permutes them. An
   odd function also passes signs on, and an even one drops them.

What no rule covers is refused.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache

from blueprint.groups.coefficients import Coefficients, commutes, componentwise
from blueprint.groups.representations import SCALAR, Generator, Rep, generators_of
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import is_zero
from blueprint.ir.patterns import aggregator
from blueprint.ir.program import Program
from blueprint.proofs import advice
from blueprint.proofs.findings import Break

Generators = frozenset[Generator]


@lru_cache(maxsize=4096)
def _commutes(
    coefficients: Coefficients | None, inputs: tuple[Rep, ...], output: Rep, acting: Generators
) -> bool:
    """Rules 1 and 2. Without coefficients, the map is the product component by component."""
    if coefficients is None:
        coefficients = componentwise([rep.size for rep in inputs], output.size)
    return all(commutes(coefficients, inputs, output, generator) for generator in acting)


def _permutes_alike(
    inputs: Sequence[Rep], output: Rep, parity: str | None, acting: Generators
) -> bool:
    """Rule 3. `parity` is that of the function in its first input."""
    for generator in acting:
        moves = [rep.signed_permutation(generator) for rep in (*inputs, output)]
        known = [move for move in moves if move is not None]
        if len(known) < len(moves) or len({tuple(to) for to, _ in known if len(to) > 1}) > 1:
            return False
        signs = [own for _, own in known]
        if parity == "odd" and signs[0] == signs[-1]:
            signs = signs[1:-1]
        elif parity == "even":
            signs = signs[1:]
        if any(-1 in own for own in signs):
            return False
    return True


def _parity(value: Value) -> str | None:
    if isinstance(value.op, pw.Pointwise):
        return pw.parity_of(value.op, value.args)
    return "even" if aggregator(value) == "std" else None


def _selects_alike(condition: Rep, result: Rep, acting: Generators) -> bool:
    """`where` asks only whether its condition is 0, which a change of sign leaves alone."""
    if condition.has_components:
        return _permutes_alike([condition], result, "even", acting)
    return True


def keeps(value: Value, generators: Generators) -> bool:
    """Whether the value transforms under these generators as its type says, if its arguments do."""
    op, args = value.op, value.args
    if value.rep is SCALAR and all(x.rep is SCALAR for x in args):
        return True
    reps = tuple(x.rep for x in args)
    acting = generators & generators_of([*reps, value.rep])
    if op.needs_lengths and not all(generator.keeps_lengths for generator in acting):
        return False
    if op.equivariant or not acting:
        return True
    if isinstance(op, ops.Contract):
        return _commutes(op.coefficients, reps, value.rep, acting)
    if op is pw.MUL or op is pw.DIV:
        is_invertible = op is pw.MUL or _permutes_alike(reps[1:], reps[1], "odd", acting)
        return is_invertible and _commutes(None, reps, value.rep, acting)
    if merged := op.merged(args):
        if op is pw.WHERE and not _selects_alike(reps[0], value.rep, acting):
            return False
        parts = [x.args[0] if isinstance(x.op, ops.OnEachComponent) else x for x in merged]
        return all(is_zero(x) or _commutes(None, (x.rep,), value.rep, acting) for x in parts)
    if op.linear:
        others_stay = acting.isdisjoint(generators_of(reps[1:]))
        return others_stay and _commutes(None, reps[:1], value.rep, acting)
    return op.componentwise and _permutes_alike(reps, value.rep, _parity(value), acting)


def breaking(values: Iterable[Value], generators: Generators) -> list[Value]:
    """A scalar that is copied to components comes last, as what joins it is the better to blame."""
    found = [value for value in values if not keeps(value, generators)]
    return sorted(found, key=lambda value: isinstance(value.op, ops.OnEachComponent))


def prove_equivariance(
    program: Program, claim: Claim, generators: Generators, proved: Container[Value] = ()
) -> Iterator[Break]:
    """`proved` has the values that another argument has dealt with."""
    broken = breaking((x for x in program.values if x not in proved), generators)
    for value in broken:
        yield Break(claim, value, *advice.on_moving(value, generators, claim))
    # Past a break, a type no longer says what was meant.
    if broken:
        return
    for value in program.outputs.values():
        if not isinstance(value.op, ops.Output) or is_zero(x := value.args[0]):
            continue
        if not generators.isdisjoint(value.op.declared.rep.flips ^ x.rep.flips):
            yield Break(claim, value, *advice.on_mirrored_output(value.op.field, x, claim))
