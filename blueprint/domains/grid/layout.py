"""A grid's tensors have their channels first, as in torch.nn."""

from __future__ import annotations

from blueprint.domains.layout import Layout, argument, output
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Field
from blueprint.ir.reps import Rep


def has_channel_axis(field: Field) -> bool:
    return field.kind != "category" and field.count is not None


class GridLayout(Layout):
    def read(self, field: Field, rep: Rep, site: Value) -> Value:
        if site is not self.nodes or not has_channel_axis(field):
            return super().read(field, rep, site)
        shape = f"({{1}}.size, {field.count}, *{{1}}.extent)"
        form = f"{{1}}.pack(floats({{0}}, {field.name!r}, {shape}, like).movedim(1, -1))"
        args = (argument(field.name), site)
        return Value(p.INPUT, args, site, field.count or 1, rep, {"form": form})

    def write(self, field: Field, x: Value) -> Value:
        """Coarse cells have an order too, so a node output may be at any scale."""
        if x.place != "node":
            return super().write(field, x)
        form = "{1}.unpack({0})"
        if has_channel_axis(field):
            form += ".movedim(-1, 1).contiguous()"
        elif not x.rep.categories:
            form += ".squeeze(-1)"
        return output(field, x, form)
