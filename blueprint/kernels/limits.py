"""What one loop of a target can hold, and which products it does in which way."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    components: int  # of one value
    values: int
    inputs: int
    few_inputs: int  # a product of so few channels is a sum of scaled rows of its matrix
    few_outputs: int  # one to so few is a few sums over the channels
    small_matrix: int  # and so is one by a matrix of so few numbers
    node_matrix: int  # on the nodes, a matrix of more numbers stays with BLAS

    def is_matrix_product(self, inputs: int, outputs: int) -> bool:
        """Whether it is worth doing on many pairs at once."""
        return inputs > 1 and outputs > self.few_outputs and inputs * outputs > self.small_matrix


# All targets have the same, so one program serves them all. The inputs are bits of a word.
LIMITS = Limits(
    components=17,
    values=3000,
    inputs=62,
    few_inputs=8,
    few_outputs=4,
    small_matrix=64,
    node_matrix=2**16,
)
