"""The operations of the library's searches and of each domain."""

from __future__ import annotations

from typing import Any

from blueprint.backends.torch.code import Code, as_code, helper, like, operation, rt, this
from blueprint.backends.torch.shortcuts import CheckedBatch, NodeCount
from blueprint.backends.torch.spellings.table import (
    as_fields,
    search_limit,
    spelling,
    spells,
    unless_default,
)
from blueprint.domains.graph import operations as graph
from blueprint.domains.grid import operations as grid
from blueprint.domains.mesh import operations as mesh
from blueprint.domains.sequence import operations as sequence
from blueprint.domains.sphere import harmonics as sphere
from blueprint.ir import loops
from blueprint.ir.cells import Previous
from blueprint.ir.graph import Value
from blueprint.library.sampling import OnSampled, Sampled
from blueprint.library.searches import Nearby


def search(op: Nearby, nodes: Code, field: Code, **options: Any) -> Code:
    return rt.nearby(field, op.described, nodes, **search_limit(op), **options)


spells(Nearby, search)
spells(Sampled, lambda op, edges: rt.sample_edges(edges, op.k, this.training))
spells(OnSampled, lambda op, x, edges: rt.on_sampled(x, edges))

# Graphs.
spells(CheckedBatch, lambda op, *args: rt.checked_batch(*args))
spells(graph.Clusters, lambda op, nodes, labels: rt.Clusters(nodes, labels))
spells(graph.KeptNodes, lambda op, nodes, is_kept: rt.KeptNodes(nodes, is_kept))
spells(graph.CoarseNodes | grid.CoarseCells, lambda op, partition: partition.coarse)
spells(graph.CoarseEdges, lambda op, nodes, partition, edges: partition.coarse_edges(edges))
spells(graph.AmongTop, lambda op, score, nodes: rt.among_top(score, nodes, op.ratio))
spells(graph.CommonLabel, lambda op, x, partition, _: partition.common_label(x, op.field))
spells(graph.Keep, lambda op, x, partition, _: partition.keep(x))
spells(graph.Restore, lambda op, x, partition, _: partition.restore(x))


@spelling.register
def _node_count(op: NodeCount, value: Value, x: Code) -> Code:
    return rt.require_tensor(x, op.parameter, op.shape).shape[0]


# Grids.
spells(grid.Window, lambda op, cells: rt.window_edges(cells, op.size))
spells(grid.Coordinates, lambda op, cells: cells.coordinates(like))
spells(grid.Board, lambda op, x, cells: cells.as_board(x, op.sides, op.blamed))
spells(grid.NormedConv, lambda op, *args: rt.normed_conv(*args))
spells(
    grid.UnpooledConv,
    lambda op, layer, blocks, *x: rt.unpooled_conv(layer, blocks, list(x), op.place),
)
spells(grid.Interpolate, lambda op, x, blocks: blocks.interpolate(x))


@spelling.register
def _offset(op: grid.Offset, value: Value, window: Code) -> Code:
    return window.displacements(like).unsqueeze(-1) if op.vector else window.displacements(like)


@spelling.register
def grid_cells(op: grid.Cells, value: Value, x: Code, **more: Code) -> Code:
    options = unless_default(channels=(op.channels, ()), size=(op.size, ()), blocks=(op.blocks, ()))
    return rt.grid_cells(x, op.parameter, op.boundaries, **options, **more)


@spelling.register
def _blocks(op: grid.Blocks, value: Value, cells: Code, *phase: Code) -> Code:
    if op.keeps_rest:
        return rt.Blocks(cells, op.k, keeps_rest=True)
    return rt.Blocks(cells, op.k, op.trial) if op.trial else rt.Blocks(cells, op.k, *phase)


@spelling.register
def _phase(op: grid.Phase, value: Value, cells: Code, *fields: Code) -> Code:
    trials = [list(fields[n : n + op.fields]) for n in range(op.sources, len(fields), op.fields)]
    return rt.best_phase(cells, op.k, list(fields[: op.sources]), *trials)


@spelling.register
def _kernel(op: grid.Kernel, value: Value, x: Code, window: Code, layer: Code) -> Code:
    if op.is_shared:
        return as_fields(layer(window, x) if op.calls else layer.on_edges(window, x), value)
    if op.calls:
        return rt.call_on_windows(layer, window, x, grid.built_dilation(value.args[2]))
    return window.apply_kernel(x, layer.weight)


@spelling.register
def _conv(op: grid.Conv, value: Value, x: Code, cells: Code, layer: Code, *rest: Code) -> Code:
    bias, options = rest[1:], unless_default(stride=(op.stride, 1), dilation=(op.dilation, 1))
    if op.is_shared and op.calls:
        return as_fields(layer(cells, x, **options), value)
    if op.is_shared:
        return as_fields(layer.convolve(cells, x, *bias, **options), value)
    if op.is_direct:
        return cells.through(layer, x)
    if op.calls:
        built = grid.built_dilation(value.args[2])
        return rt.call_convolution(layer, cells, x, op.size, op.dilation, built)
    return cells.convolve(
        x, layer.weight, *bias, **options, **unless_default(groups=(op.groups, 1))
    )


@spelling.register
def _whole_layer(op: grid.WholeLayer, value: Value, x: Code, site: Code, layer: Code) -> Code:
    if op.is_shared:
        return as_fields(layer(site, x), value)
    return layer(site, x) if isinstance(op, grid.Spectral) else site.through(layer, x)


# Meshes.
spells(mesh.Vertices, lambda op, *args: rt.mesh_vertices(*args))
spells(mesh.MeshEdges, lambda op, nodes, face: rt.mesh_edges(face, nodes))
spells(mesh.Measure, lambda op, *args: rt.measured(helper(op.quantity), *args))
spells(mesh.Bearing, lambda op, *args: rt.in_gauge(*args))
spells(mesh.TransportAngle, lambda op, *args: rt.transport_angles(*args))
spells(mesh.AreaMean, lambda op, x, nodes, area: rt.mean_by_area(x, area, nodes))
spells(mesh.AreaSoftmax, lambda op, x, nodes, area: rt.softmax_by_area(x, area, nodes))
spells(mesh.Shifted, lambda op, x, nodes: x - nodes.spread(nodes.max(x.detach())))
spells(
    mesh.Harmonic, lambda op, angle: rt.cos_and_sin(angle if op.times == 1 else angle * op.times)
)


@spelling.register
def _on_loops(op: mesh.OnLoops, value: Value, edges: Code) -> Code:
    return operation(edges.sender, "==", edges.index).to(like.dtype).unsqueeze(-1)


# Sequences.
spells(Previous, lambda op, x, nodes: rt.previous_step(x, nodes))
spells(sequence.Delay, lambda op, x, nodes: rt.previous_step(x, nodes, op.steps))
spells(sequence.Reverse, lambda op, x, nodes: rt.reverse_steps(x, nodes))
spells(sequence.Running, lambda op, x, nodes: helper(f"running_{op.how}")(x, nodes))
spells(
    sequence.StepGroups,
    lambda op, *sites: rt.step_groups(*sites, **unless_default(ends=(op.ends, "ij"))),
)
spells(sequence.Pad, lambda op, x, nodes: nodes.pad(x))
spells(sequence.RunCell, lambda op, padded, layer: layer(padded)[0])
spells(sequence.Unpad, lambda op, padded, nodes: nodes.unpad(padded))
spells(sequence.LastStep, lambda op, padded, nodes: rt.last_step(padded, nodes))


@spelling.register
def _scanned(op: loops.Scanned, value: Value, scan: Code) -> Code:
    return as_code(value.site).unpad(scan[op.number])


# Spheres.
spells(sphere.Sampling, lambda op, given: given.resampled(op.nlat, op.nlon))
spells(sphere.Analyse, lambda op, x, nodes, _: nodes.analyse(x, op.bandwidth))
spells(sphere.Synthesise, lambda op, coefficients, nodes: nodes.synthesise(coefficients))
spells(sphere.MixDegrees, lambda op, coefficients, layer: layer(coefficients))
spells(sphere.Resize, lambda op, coefficients: rt.with_bandwidth(coefficients, op.bandwidth))
spells(sphere.ConstantTerm, lambda op, coefficients: coefficients[:, 0, 0, 0])
spells(sphere.SphereMean, lambda op, x, nodes, _: nodes.area_mean(x))
spells(
    sphere.AreaBatchNorm,
    lambda op, x, layer, nodes: rt.call_norm(layer, rt.SphereBatchNorm, x, nodes),
)
spells(sphere.AreaLayerNorm, lambda op, x, layer, *statistics: layer(x, *statistics))
spells(sphere.NormaliseCoefficients, lambda op, x, layer: layer.of_coefficients(x))


@spelling.register
def _given_sampling(op: sphere.GivenSampling, value: Value, x: Code) -> Code:
    return rt.sphere_samples(x, op.parameter, op.axes, op.bandwidth, rows=op.rows)
