"""What `check` found."""

from __future__ import annotations

from blueprint.checker.analysis import Model, analyse
from blueprint.checker.signature import Overrides
from blueprint.domains.base import Sizes
from blueprint.explain.diagram import as_svg
from blueprint.frontend.diagnostics import SpecError
from blueprint.frontend.spec.model import SpecLike


class Report(Model):
    """`diagnostics` holds warnings, and symmetry errors only if these were left unchecked."""

    @property
    def sizes(self) -> Sizes:
        return self.signature.domain.sizes(self.program)

    @property
    def call(self) -> str:
        """How the model is called."""
        names = (f"{x.name}=None" if x.optional else x.name for x in self.program.arguments)
        return f"model({', '.join(names)})"

    def __str__(self) -> str:
        lines = [f"{self.name}, on a {self.signature.domain}, with {self.parameters:,} parameters"]
        details = [str(guarantee) for guarantee in self.guarantees]
        if not self.signature.domain.claims:
            details.append("no symmetry is claimed")
        details += [f"line {note.span.line}: {note.text}" for note in self.notes]
        details.append(f"called as {self.call}")
        return "\n".join(lines + [f"  {line}" for text in details for line in text.split("\n")])

    __repr__ = __str__

    def _repr_svg_(self) -> str:
        """A notebook shows the model's diagram."""
        return as_svg(self)


def judge(spec: SpecLike, params: Overrides = None, unchecked: bool = False) -> Report:
    """Raises `SpecError`, but not for symmetry errors if `unchecked`."""
    analysis = analyse(spec, params)
    if analysis.model is None or not (unchecked or analysis.model.ok):
        raise SpecError(analysis.diagnostics)
    return Report(**vars(analysis.model))
