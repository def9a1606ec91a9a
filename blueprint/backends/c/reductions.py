"""Aggregators as running states of a node, all in one pass over its edges, with their gradients."""

from __future__ import annotations

import math

from blueprint.backends.c import terms as t
from blueprint.backends.c.terms import Storage, Store, Term, formula


class Accumulator:
    """The blocks of a loop over one node's edges.

    `start` runs first and `step` for each edge. `fold` runs after every few dozen edges and after
    the last, so that a long sum is one of short sums and stays accurate. `finish` runs last.
    """

    def __init__(self) -> None:
        self.start: list[Store] = []
        self.step: list[Store] = []
        self.fold: list[Store] = []
        self.finish: list[Store] = []
        self._sums: dict[Term, Term] = {}

    def state(self, name: str, width: int, first: Term = t.ZERO) -> Term:
        state = t.read(Storage(f"{name}{len(self.start)}", "state", width))
        self.start.append(Store(state, first))
        return state

    def sum(self, x: Term, step_scale: Term = t.ONE, fold_scale: Term = t.ONE) -> Term:
        """The sum of x. What has been summed so far is scaled at each step, and at each fold."""
        if x not in self._sums:
            recent, whole = self.state("recent", x.width), self.state("sum", x.width)
            self.step.append(
                Store(recent, formula("a * scale + x", a=recent, scale=step_scale, x=x))
            )
            before = formula("whole * scale", whole=whole, scale=fold_scale)
            after = formula("before + recent", before=before, recent=recent)
            # Kahan's summation: what rounding drops starts the next run, unless it is NaN.
            lost = formula("before - after + recent", before=before, after=after, recent=recent)
            self.fold.append(Store(whole, after))
            self.fold.append(Store(recent, formula("where(lost == lost, lost, 0)", lost=lost)))
            self._sums[x] = whole
        return self._sums[x]


class Aggregation(Accumulator):
    """Also gathers what the backward pass needs.

    `notes` are further results of the forward pass. `prepare` runs for each node before the
    backward pass. `seeds` pair a term of an edge with its gradient.
    """

    def __init__(self) -> None:
        super().__init__()
        self.notes: dict[Term, Term] = {}
        self.prepare: list[Store] = []
        self.seeds: list[tuple[Term, Term]] = []
        self._softmaxes: dict[Term, tuple[Term, Term, Term, Term]] = {}

    def _noted(self, x: Term) -> Term:
        if x not in self.notes:
            self.notes[x] = t.read(Storage(f"note{len(self.notes)}", "node", x.width), "i")
            self.finish.append(Store(self.notes[x], x))
        return self.notes[x]

    def _prepared(self, x: Term) -> Term:
        target = t.read(Storage(f"ready{len(self.prepare)}", "node", x.width), "i")
        self.prepare.append(Store(target, x))
        return target

    def _share(self, how: str) -> tuple[Term, Term]:
        """One edge's weight: at the finish, and in the backward pass."""
        if how == "sum":
            return t.ONE, t.ONE
        count = self.sum(t.ONE)
        return count, self._noted(formula("1 / count", count=count))

    def add(self, how: str, x: Term, out: Term, g: Term) -> None:
        """Writes the aggregate of x to `out`, whose gradient is g."""
        if how in ("max", "min"):
            result, seed = self._extreme(how, x, out, g)
        elif how == "std":
            result, seed = self._deviation(x, out, g)
        else:
            count, share = self._share(how)
            result = formula("sum / count", sum=self.sum(x), count=count)
            seed = formula("g * share", g=g, share=share)
        self.finish.append(Store(out, result))
        self.seeds.append((x, seed))

    def _extreme(self, how: str, x: Term, out: Term, g: Term) -> tuple[Term, Term]:
        beats, worst = ("x > best", -math.inf) if how == "max" else ("x < best", math.inf)
        best, ties = self.state(how, x.width, t.number(worst)), self.state("ties", x.width)
        names = {"x": x, "best": best, "ties": ties}
        self.step.append(Store(best, formula(f"{how}imum(x, best)", **names)))
        self.step.append(Store(ties, formula(f"where({beats}, 1, ties + (x == best))", **names)))
        share = self._prepared(formula("g / ties", g=g, ties=self._noted(ties)))
        return best, formula("where(x == out, share, 0)", x=x, out=out, share=share)

    def _deviation(self, x: Term, out: Term, g: Term) -> tuple[Term, Term]:
        """Welford's recurrence, measured from the first edge, so equal values give exactly 0."""
        seen = self.state("seen", 1)
        first, mean = self.state("first", x.width), self.state("mean", x.width)
        origin = formula("where(seen == 0, x, first)", seen=seen, x=x, first=first)
        gap = formula("x - origin - mean", x=x, origin=origin, mean=mean)
        move = formula("gap * (1 / (seen + 1))", gap=gap, seen=seen)
        self.step.append(Store(seen, formula("seen + 1", seen=seen)))
        self.step.append(Store(first, origin))
        self.step.append(Store(mean, formula("mean + move", mean=mean, move=move)))
        squares = self.sum(formula("gap * (gap - move)", gap=gap, move=move))
        count, share = self._share("mean")
        scale = self._prepared(
            formula("where(out == 0, 0, g * share / out)", out=out, g=g, share=share)
        )
        centre = {"first": self._noted(first), "mean": self._noted(mean)}
        seed = formula("(x - first - mean) * scale", x=x, scale=scale, **centre)
        return formula("sqrt(squares / count)", squares=squares, count=count), seed

    def _softmax(self, scores: Term) -> tuple[Term, Term, Term, Term]:
        """The top score so far, an edge's weight under it, and how earlier sums shrink as it rises:
        at a step, and at a fold."""
        if scores not in self._softmaxes:
            top, folded = (self.state(name, scores.width, t.LOWEST) for name in ("top", "folded"))
            names = {"s": scores, "top": top, "folded": folded}
            names["ratio"] = formula("exp(-abs(s - top))", **names)
            self.step.append(Store(top, formula("where(s > top, s, top)", **names)))
            self.fold.append(Store(folded, top))
            self._softmaxes[scores] = (
                top,
                # An infinite score makes `s - s` NaN, as it does torch's softmax.
                formula("where(s > top, s - s + 1, ratio)", **names),
                formula("where(s > top, ratio, 1)", **names),
                formula("exp(folded - top)", **names),
            )
        return self._softmaxes[scores]

    def attend(self, how: str, scores: Term, x: Term, out: Term, g: Term) -> None:
        """As `add`, for the sum or mean of x, each head weighed by the softmax of its score."""
        top, weight, *scales = self._softmax(scores)
        inverse = formula("1 / sum", sum=self.sum(weight, *scales))
        message = formula("weight * x", weight=t.widen(weight, x.width), x=x)
        weighed = self.sum(message, *(t.widen(scale, x.width) for scale in scales))
        count, share = self._share(how)
        scale = t.widen(formula("inverse / count", inverse=inverse, count=count), x.width)
        self.finish.append(Store(out, formula("sum * scale", sum=weighed, scale=scale)))

        def by_head(y: Term) -> Term:
            return t.reduce(formula("g * y", g=g, y=y), x.width // scores.width)

        noted = {"top": self._noted(top), "inverse": self._noted(inverse)}
        names = {"alpha": formula("exp(s - top) * inverse", s=scores, **noted), "share": share}
        usual = self._prepared(by_head(out))
        pull = formula("alpha * (own * share - usual)", own=by_head(x), usual=usual, **names)
        weight = t.widen(formula("alpha * share", **names), x.width)
        self.seeds += [(scores, pull), (x, formula("weight * g", weight=weight, g=g))]
