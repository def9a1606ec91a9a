"""What proofs and rewrites may assume of an operation. The defaults assume nothing."""

from __future__ import annotations

from enum import Enum, auto


class Reads(Enum):
    """Which rows of its arguments an operation reads for one row of its result."""

    ROW = auto()  # the same row; in eval mode it is one function of each row alone
    LINKED_ROW = auto()  # one row that the structure names, such as an edge's sender
    NEIGHBORS = auto()  # the rows that a relation links to it, in no order
    SAMPLE = auto()  # any rows of its sample, in no order
    WINDOW = auto()  # cells at given offsets, in a way that every motion of a grid keeps
    NEIGHBORS_IN_ORDER = auto()  # the rows that a relation links to it, as they are listed
    EARLIER = auto()  # itself and the rows before it in its sample, in order
    ORDER = auto()  # any rows of its sample, by their numbers
    UNKNOWN = auto()  # every claim is refused


IN_ORDER = (Reads.NEIGHBORS_IN_ORDER, Reads.EARLIER, Reads.ORDER)


class Traits:
    reads: Reads = Reads.UNKNOWN

    # How it treats components and positions.
    linear: bool = False  # linear in its first argument, and the same on every component
    copies: bool = False  # every number of the result is one of the first argument's
    affine: bool = False  # in eval mode, affine in all of its arguments that vary by row
    componentwise: bool = False  # commutes with any reordering of the components
    channelwise: bool = False  # treats each channel alone, so it takes a bundle part by part
    needs_lengths: bool = False  # is right only under a group that keeps lengths
    equivariant: bool = False  # right by its construction, however its arguments' types move
    mixes_components: bool = False  # learned, so that its terms may cancel where it has signs
    is_count: bool = False  # a node set that runs as its number of nodes
    is_sliced_by_axis: bool = False  # one vector, whose slices are its coordinates
    relative: bool = False  # reads positions only through their differences

    # What it does to numbers.
    total: bool = False  # finite for all finite arguments, as is its derivative
    repeatable: bool = False  # gives the same bits for the same numbers, wherever a row lies
    whole: bool = False  # gives whole numbers, which rounding can't change
    nonnegative: bool = False
    sums: bool = False  # adds up rows of its arguments or their products, in their dtype
    averages: bool = False  # a mean of its first argument, so an error in a weight scales no offset
    shifts: bool = False  # takes an arbitrary offset off its first argument, for a deviation
    cancels: float = 0  # a scalar that is a sum of terms of this total size, and often 0
    keeps_lengths: bool = False  # no channel comes out longer than its last operand's
    ties: str = ""  # what must not be nearly tied for any symmetry to hold

    # What a pass may do with it.
    stochastic: bool = False  # in training it is random or reads other rows: never merged or moved
    calls: bool = False  # runs its submodule's `forward`, and doesn't read the weights itself
    differentiates: bool = False  # the derivative of its first argument by its second
    bundles: bool = False  # only holds the parts of a bundle, while a spec is checked
    changes_dtype: bool = False  # and does nothing else
    inline: bool = False  # costs nothing, so it is written out wherever it is read
    opens_loop: bool = False  # whatever depends on it runs once for each round or step
    closes_loop: int | None = None  # the number of the argument whose loop it ends

    @property
    def rowwise(self) -> bool:
        return self.reads is Reads.ROW
