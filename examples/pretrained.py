"""Load a pretrained ViT and GPT-2 into specs, hold them to the originals, and generate text."""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice

import torch
import transformers
from common import SPECS, positive
from safetensors.torch import load_file
from torch import Tensor, nn

import blueprint

VIT_NAMES = {
    r"vit\.embeddings\.patch_embeddings\.projection": "patches",
    r"vit\.encoder\.layer": "blocks",
    r"attention\.(q|k|v)(?:uery|ey|alue)": r"\1_proj",
    r"attention\.output\.dense": "attention.out_proj",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    r"intermediate\.dense": "mlp.0",
    r"output\.dense": "mlp.1",
    r"vit\.layernorm": "norm",
    "classifier": "head",
}


def checkpoint(name: str) -> dict[str, Tensor]:
    return load_file(transformers.utils.cached_file(name, "model.safetensors"))


def load_vit(name: str) -> nn.Module:
    config = transformers.AutoConfig.from_pretrained(name)
    params = {
        "channels": config.num_channels,
        "patch": config.patch_size,
        "side": config.image_size // config.patch_size,
        "width": config.hidden_size,
        "heads": config.num_attention_heads,
        "inner": config.intermediate_size,
        "depth": config.num_hidden_layers,
        "classes": config.num_labels,
        "eps": config.layer_norm_eps,
    }
    weights = {}
    for key, value in checkpoint(name).items():
        for old, new in VIT_NAMES.items():
            key = re.sub(old, new, key)
        weights[key] = value
    # The class token's place is the same in every image, so it is part of the token.
    places = weights.pop("vit.embeddings.position_embeddings")[0]
    weights["token.weight"] = weights.pop("vit.embeddings.cls_token")[0] + places[:1]
    weights["places.weight"] = places[1:]
    # `flatten` lists the channels of one pixel together.
    weights["patches.weight"] = weights["patches.weight"].movedim(1, -1).flatten(1)
    model = blueprint.build(SPECS / "class_token_vit.yaml", params)
    model.load_state_dict(weights)
    return model.eval()


def load_gpt2(name: str) -> nn.Module:
    config = transformers.AutoConfig.from_pretrained(name)
    params = {
        "vocabulary": config.vocab_size,
        "positions": config.n_positions,
        "width": config.n_embd,
        "heads": config.n_head,
        "depth": config.n_layer,
    }
    model = blueprint.build(SPECS / "gpt2.yaml", params)
    stored = checkpoint(name)
    # GPT-2 stores the matrices of its blocks transposed.
    model.load_state_dict(
        {key: stored[key].t() if ".h." in key else stored[key] for key in model.state_dict()}
    )
    return model.eval()


def generate(step: Callable, prompt: Tensor) -> Iterator[tuple[int, float]]:
    """The likeliest next token, again and again, each with the seconds that it took."""
    tokens, state = prompt, None
    while True:
        start = time.perf_counter()
        scores, state = step(tokens, state=state)
        tokens = scores[:, -1:].argmax(-1)
        yield int(tokens), time.perf_counter() - start


def cached_step(original: nn.Module) -> Callable:
    def step(tokens: Tensor, state: object) -> tuple[Tensor, object]:
        if state is None:
            state = transformers.DynamicCache()
        return original(tokens, cache=state, use_cache=True).logits, state

    return step


def report(title: str, ours: Tensor, theirs: Tensor) -> None:
    error = (ours - theirs).abs().max() / theirs.abs().max()
    print(f"{title}: the scores differ from the original's by {error:.1e} of the largest.")


def compare_vit(name: str) -> None:
    original = transformers.AutoModelForImageClassification.from_pretrained(name)
    side = original.config.image_size
    images = torch.randn(2, original.config.num_channels, side, side)
    report(name, load_vit(name)(images), original(images).logits)


def compare_gpt2(name: str, text: str, count: int) -> None:
    original = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompt = tokenizer(text, return_tensors="pt").input_ids
    if not 0 < prompt.shape[1] <= original.config.n_positions - count:
        sys.exit(f"Give a prompt, and {original.config.n_positions} tokens in all at most.")
    model = load_gpt2(name)
    # The two take turns, so that the machine's changes of pace fall on both.
    both = zip(generate(model.step, prompt), generate(cached_step(original), prompt), strict=True)
    ours, theirs = zip(*islice(both, count), strict=True)
    written = [token for token, _ in ours]
    whole = torch.tensor([[*prompt[0], *written]])
    report(name, model(whole), original(whole).logits)
    print(tokenizer.decode(whole[0]).strip())
    is_same = written == [token for token, _ in theirs]
    print(f"The original writes {'the same' if is_same else 'another'} text.")
    for title, steps in ("The spec", ours), ("The original", theirs):
        print(f"{title} takes {1e3 * statistics.median(x for _, x in steps):.1f} ms a token.")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    where = "a name on the Hugging Face Hub, or a folder"
    parser.add_argument("--vit", default="google/vit-base-patch16-224", help=where)
    parser.add_argument("--gpt2", default="distilbert/distilgpt2", help=where)
    parser.add_argument(
        "--prompt", default="The laws of physics look the same", help="the text to continue"
    )
    parser.add_argument("--tokens", type=positive, default=200, help="how many to generate")
    options = parser.parse_args(arguments)
    torch.manual_seed(0)
    try:
        with torch.no_grad():
            compare_vit(options.vit)
            compare_gpt2(options.gpt2, options.prompt, options.tokens)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
