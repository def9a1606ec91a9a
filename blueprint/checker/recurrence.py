"""A layer with `neighbors: previous`, which runs step by step."""

from __future__ import annotations

from blueprint.checker.scope import Scope
from blueprint.diagnostics import Refusal


class StepScope(Scope):
    pass


def run_recurrence(scope: StepScope) -> None:
    raise Refusal("`previous` needs the domain sequence", kind="name", span=scope.span("neighbors"))
