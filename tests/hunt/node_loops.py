"""Random specs are too narrow to be worth a loop on the nodes, so here any work there gets one."""

from dataclasses import replace
from unittest.mock import patch

from blueprint.backends.c import chains, convolutions, small_products, target
from blueprint.backends.torch.spellings import native
from blueprint.kernels import node_work
from tests.hunt.agreement import derivatives


def try_node_loops(spec, backends, random):
    """The smallest products and convolutions run in C, and under `grad` two kernels chain."""
    limits = replace(target.C_TARGET.limits, few_outputs=1, small_matrix=1)
    with (
        patch.multiple(node_work, _PASSES_WORTH_A_LOOP=1, _NUMBERS_IN_A_PASS=1),
        patch.object(native, "_NUMBERS_WORTH_A_CALL", 0),
        patch.object(small_products, "_LEAST_WEIGHTS", 1),
        patch.object(convolutions, "_FEWEST_FOR_WINOGRAD", 1),
        patch.object(chains, "_FEWEST_CALLS", 2),
        patch.object(target, "C_TARGET", replace(target.C_TARGET, limits=limits)),
    ):
        return derivatives(spec, ["native", *(x for x in backends if x == "triton")], random)
