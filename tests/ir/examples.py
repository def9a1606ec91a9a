"""Small pieces of IR, built by hand."""

from blueprint.domains.layout import BatchedNodes
from blueprint.groups.orthogonal import vector
from blueprint.groups.representations import SCALAR
from blueprint.ir import ops
from blueprint.ir.graph import Tensor
from blueprint.ir.program import Program

NODES = BatchedNodes("x", 2)(*(ops.Argument(name)() for name in ("x", "batch", "num_samples")))
SAMPLES = ops.Samples()(NODES)
EDGES = ops.GivenEdges("edge_index")(ops.Argument("edge_index")(), NODES)


def given(name, width=4, rep=SCALAR, site=NODES, affine=False):
    return ops.Input(name, Tensor(None, width, rep, affine), True)(ops.Argument(name)(), site)


X, V = given("x"), given("v", 2, vector(3))
POS = given("pos", 1, vector(3), affine=True)


def program_of(*values):
    return Program("Model", "", (), {str(n): x for n, x in enumerate(values)}, (), {})
