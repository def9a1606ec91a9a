"""Work over a relation's pairs as one loop, forward and backward, for any target.

prepare -> regions -> lowering and reductions -> kernel -> a `Target`, by way of fusion
"""
