"""A trial asks for one model many times, so it is compiled once and only made anew."""

import blueprint
from tests.support import ready_to_compare, with_products_in_c

_classes = {}


def forget_builds():
    _classes.clear()


def built(spec, backend):
    key = repr(spec), backend
    if key in _classes:
        return ready_to_compare(_classes[key]())
    model = with_products_in_c(blueprint.build(spec, backend=backend))
    _classes[key] = type(model)
    return ready_to_compare(model)
