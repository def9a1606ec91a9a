"""A spec is the same whichever containers hold it, and after it is written and read again."""

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import blueprint
from blueprint import Layer, Spec
from tests.support import SPECS, spec


@pytest.mark.parametrize("name", ["gat", "painn", "unet"])
def test_an_omegaconf_spec_is_the_spec_of_its_file(name):
    path = SPECS / f"{name}.yaml"
    config, expected = OmegaConf.load(path), Spec.from_file(path)
    assert blueprint.emit(config) == blueprint.emit(expected.to_dict())
    assert Spec(**config) == Spec.model_validate(config) == expected
    assert [Layer(**layer) for layer in config.layers] == expected.layers


def test_omegaconf_params_and_interpolations():
    model = spec([{"update": "linear(x, n)"}], outputs={"h": "scalar(n)"}, params={"n": "${width}"})
    config = OmegaConf.create({"width": 5, "model": model, "params": {"n": "${width}0"}})
    assert blueprint.build(config.model)(torch.ones(2, 4)).shape == (2, 5)
    assert blueprint.build(config.model, config.params)(torch.ones(2, 4)).shape == (2, 50)


def test_an_omegaconf_fanout():
    graph = {"x": torch.ones(3, 16), "edge_index": torch.tensor([[0], [1]])}
    loader = blueprint.NeighborLoader(SPECS / "gcn.yaml", graph, fanout=OmegaConf.create([3, 2]))
    assert loader.fanout == [3, 2, 2]


@given(st.text() | st.from_regex(r"[-+]?[0-9._]{1,4}([eE][-+]?[0-9])?", fullmatch=True))
@example("1e3")
@example("09")
@example("Null")
@example("a\x85b\u2028 c")
def test_text_comes_back_as_it_was(text):
    written = Spec(**spec([{"update": text}], description=text))
    assert Spec.from_yaml(written.to_yaml()) == written


@pytest.mark.parametrize("text", ["1e3", "1.10", "007", "true"])
def test_an_unquoted_description_stays_as_typed(text):
    read = Spec.from_yaml(f"description: {text}\n" + Spec(**spec([{"update": "x"}])).to_yaml())
    assert read.description == Spec.from_yaml(read.to_yaml()).description == text
