"""Aggregators as running states of a receiver, all in one pass over its pairs."""

from __future__ import annotations

import math

from blueprint.kernels import terms as t
from blueprint.kernels.terms import Storage, Store, Term, formula


def is_state(x: Term) -> bool:
    return x.op == "read" and x.storage.rows == "state"


def earlier(state: Term) -> Term:
    """In a `merge`, the state that the pairs before these have led to."""
    return t.read(Storage(f"{state.storage.name}_before", "state", state.width))


class Reduction:
    """Four blocks of stores. The states after `start` and a `step` for each pair give the results
    through `finish`.

    A target may cut a receiver's pairs into runs, each with states of its own. `merge` joins a
    run's states with those of the runs before it, so a hub can be shared out and a long sum stays
    accurate.
    """

    def __init__(self) -> None:
        self.start: list[Store] = []
        self.step: list[Store] = []
        self.merge: list[Store] = []
        self.finish: list[Store] = []
        self.extremes: list[Term] = []
        self.tops: list[Term] = []
        self._sums: dict[Term, Term] = {}
        self._softmaxes: dict[Term, tuple[Term, Term, tuple[Term, ...]]] = {}

    def _state(self, name: str, width: int, first: Term = t.ZERO) -> Term:
        state = t.read(Storage(f"{name}{len(self.start)}", "state", width))
        self.start.append(Store(state, first))
        return state

    def _compensated(self, width: int, added: Term, scales: tuple[Term, Term]) -> Term:
        """A sum that merges by Kahan's method: what rounding drops joins the next run."""
        total, lost = self._state("sum", width), self._state("lost", width)
        names = {"total": total, "lost": lost, "own": scales[0], "other": scales[1]}
        before = formula("total * other", total=earlier(total), other=scales[1])
        recent = formula("(total + lost) * own + dropped * other", dropped=earlier(lost), **names)
        recent = recent if added is t.ZERO else formula("a + b", a=recent, b=added)
        after = formula("before + recent", before=before, recent=recent)
        dropped = formula("before - after + recent", before=before, after=after, recent=recent)
        self.merge.append(Store(total, after))
        self.merge.append(Store(lost, formula("where(x == x, x, 0)", x=dropped)))
        return total

    def sum(self, x: Term, scales: tuple[Term, ...] = (t.ONE,) * 3) -> Term:
        """`scales` multiply the sum so far at a step, and this run's and the earlier at a merge."""
        if x not in self._sums:
            total = self._sums[x] = self._compensated(x.width, t.ZERO, (scales[1], scales[2]))
            self.step.append(Store(total, formula("a * scale + x", a=total, scale=scales[0], x=x)))
        return self._sums[x]

    def count(self) -> Term:
        return self.sum(t.ONE)

    def extreme(self, how: str, x: Term) -> tuple[Term, Term]:
        """The `max` or `min`, and how many pairs have it."""
        beats, worst = ("x > best", -math.inf) if how == "max" else ("x < best", math.inf)
        best, ties = self._state(how, x.width, t.number(worst)), self._state("ties", x.width)
        self.extremes.append(best)
        for block, new, count in (
            (self.step, x, t.ONE),
            (self.merge, earlier(best), earlier(ties)),
        ):
            names = {"x": new, "count": count, "best": best, "ties": ties}
            counted = f"where({beats}, count, ties + (x == best) * count)"
            block.append(Store(best, formula(f"{how}imum(x, best)", **names)))
            block.append(Store(ties, formula(counted, **names)))
        return best, ties

    def deviation(self, x: Term) -> tuple[Term, Term, Term]:
        """The standard deviation, the first pair's value, and the mean as measured from that.

        Steps follow Welford and merges Chan. From the first value, equal values give exactly 0.
        """
        seen = self._state("seen", 1)
        first, mean = self._state("first", x.width), self._state("mean", x.width)
        origin = formula("where(seen == 0, x, first)", seen=seen, x=x, first=first)
        gap = formula("x - origin - mean", x=x, origin=origin, mean=mean)
        move = formula("gap * (1 / (seen + 1))", gap=gap, seen=seen)
        self.step.append(Store(seen, formula("seen + 1", seen=seen)))
        self.step.append(Store(first, origin))
        self.step.append(Store(mean, formula("mean + move", mean=mean, move=move)))

        names = {"seen": seen, "first": first, "mean": mean}
        names |= {f"{name}_before": earlier(state) for name, state in names.items()}
        names["jump"] = formula("(first - first_before) + (mean - mean_before)", **names)
        names["share"] = formula("seen / (seen + seen_before)", **names)
        between = formula("jump * jump * (share * seen_before)", **names)
        squares = self._compensated(x.width, between, (t.ONE, t.ONE))
        self.step.append(
            Store(squares, formula("a + gap * (gap - move)", a=squares, gap=gap, move=move))
        )
        self.merge.append(Store(seen, formula("seen + seen_before", **names)))
        self.merge.append(Store(first, earlier(first)))
        self.merge.append(Store(mean, formula("mean_before + jump * share", **names)))
        return formula("sqrt(squares / seen)", squares=squares, seen=seen), first, mean

    def _softmax(self, scores: Term) -> tuple[Term, Term, tuple[Term, ...]]:
        """The top score so far, a pair's weight under it, and how sums shrink as it rises."""
        if scores not in self._softmaxes:
            top = self._state("top", scores.width, t.LOWEST)
            self.tops.append(top)
            names = {"s": scores, "top": top, "before": earlier(top)}
            names["ratio"] = formula("exp(-abs(s - top))", **names)
            names["both"] = formula("where(top > before, top, before)", **names)
            self.step.append(Store(top, formula("where(s > top, s, top)", **names)))
            self.merge.append(Store(top, names["both"]))
            # An infinite score makes `s - s` NaN, as it does torch's softmax.
            weight = formula("where(s > top, s - s + 1, ratio)", **names)
            scales = ("where(s > top, ratio, 1)", "exp(top - both)", "exp(before - both)")
            self._softmaxes[scores] = top, weight, tuple(formula(x, **names) for x in scales)
        return self._softmaxes[scores]

    def normaliser(self, scores: Term) -> tuple[Term, Term]:
        """The top score, and the factor that makes `exp(score - top)` add up to 1."""
        top, weight, scales = self._softmax(scores)
        return top, formula("1 / sum", sum=self.sum(weight, scales))

    def attend(self, scores: Term, x: Term) -> Term:
        """The sum of x, with each head weighed by the softmax of its score."""
        _, weight, scales = self._softmax(scores)
        inverse = t.widen(self.normaliser(scores)[1], x.width)
        message = formula("weight * x", weight=t.widen(weight, x.width), x=x)
        total = self.sum(message, tuple(t.widen(scale, x.width) for scale in scales))
        return formula("total * inverse", total=total, inverse=inverse)
