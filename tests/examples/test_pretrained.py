import re
import string

import pretrained
import pytest
import torch
import transformers


def saved(model, folder):
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    model.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def small_models(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("models")
    vit = transformers.ViTConfig(
        hidden_size=12,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=20,
        image_size=12,
        patch_size=4,
    )
    letters = {letter: k for k, letter in enumerate(["<|endoftext|>", *string.ascii_letters])}
    transformers.GPT2Tokenizer(vocab=letters, merges=[]).save_pretrained(folder / "gpt2")
    gpt2 = transformers.GPT2Config(
        vocab_size=len(letters), n_positions=16, n_embd=12, n_layer=2, n_head=3
    )
    return [
        *("--vit", saved(transformers.ViTForImageClassification(vit), folder / "vit")),
        *("--gpt2", saved(transformers.GPT2LMHeadModel(gpt2), folder / "gpt2")),
    ]


def test_loaded_specs_give_the_originals_scores_and_text(small_models, capsys):
    pretrained.main([*small_models, "--prompt", "abc", "--tokens", "10"])
    printed = capsys.readouterr().out
    errors = [float(x) for x in re.findall(r"by (\S+) of the largest", printed)]
    assert len(errors) == 2 and max(errors) < 1e-5
    assert "the same text" in printed


def test_refuses_more_tokens_than_the_model_has_positions(small_models):
    with pytest.raises(SystemExit, match="16 tokens"):
        pretrained.main([*small_models, "--prompt", "abc", "--tokens", "14"])
