"""What `infer` found, and how that prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from blueprint.checker.guarantees import Guarantee
from blueprint.frontend.diagnostics import Diagnostic, printable


@dataclass(frozen=True)
class NearMiss:
    """A claim that has no proof. `diagnostics` has each line that stands in its way, in order."""

    symmetry: str
    diagnostics: list[Diagnostic]

    @property
    def line(self) -> int:
        return self.diagnostics[0].line

    def to_dict(self) -> dict[str, Any]:
        diagnostics = [x.to_dict() for x in self.diagnostics]
        return {"symmetry": self.symmetry, "line": self.line, "diagnostics": diagnostics}


def _described(misses: list[NearMiss]) -> Iterator[str]:
    """The claims that the same lines stand in the way of, with the reason of the first."""
    first, *rest = misses[0].diagnostics
    yield f"not {', '.join(x.symmetry for x in misses)}"
    yield printable(f"  line {first.line}: {first.message}: {first.reason}")
    if first.help:
        yield printable(f"  help: {first.help}")
    if lines := sorted({x.line for x in rest} - {first.line}):
        yield f"  also {'lines' if lines[1:] else 'line'} {', '.join(map(str, lines))}"


@dataclass(frozen=True, repr=False)
class Inference(Sequence[Guarantee]):
    """The guarantees that a model has, strongest first. The nearest of the misses comes first."""

    title: str
    guarantees: list[Guarantee]
    near_misses: list[NearMiss]

    def __getitem__(self, index: Any) -> Any:
        return self.guarantees[index]

    def __len__(self) -> int:
        return len(self.guarantees)

    def __str__(self) -> str:
        lines = [line for x in self.guarantees for line in str(x).split("\n")]
        alike: dict[tuple[int, ...], list[NearMiss]] = {}
        for miss in self.near_misses:
            alike.setdefault(tuple(x.place.start for x in miss.diagnostics), []).append(miss)
        lines = lines or ["no symmetry can be proved"]
        lines += [line for misses in alike.values() for line in _described(misses)]
        return "\n".join([self.title, *(f"  {line}" for line in lines)])

    __repr__ = __str__
