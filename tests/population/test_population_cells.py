import pytest

from blueprint.population.cells import key


@pytest.mark.parametrize("typed", ["P1\u200b", "\ufeffP1", " P1\xa0"])
def test_what_cannot_be_seen_is_no_part_of_an_id(typed):
    assert key(typed) == "P1"
