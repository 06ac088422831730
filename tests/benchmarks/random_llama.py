"""Writes a bfloat16 Llama of 1.2 billion random parameters: random_llama.py FOLDER."""

import itertools
import json
import math
import struct
import sys
from pathlib import Path

import numpy as np

CONFIG = {
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
    "tie_word_embeddings": True,
    "eos_token_id": 0,
}


def tensor_shapes(config):
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    block = {
        "input_layernorm": [width],
        "self_attn.q_proj": [width, width],
        "self_attn.k_proj": [keys, width],
        "self_attn.v_proj": [keys, width],
        "self_attn.o_proj": [width, width],
        "post_attention_layernorm": [width],
        "mlp.gate_proj": [inner, width],
        "mlp.up_proj": [inner, width],
        "mlp.down_proj": [width, inner],
    }
    shapes = {"embed_tokens": [config["vocab_size"], width], "norm": [width]}
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in block.items()}
    return {f"model.{name}.weight": shape for name, shape in shapes.items()}


def write_weights(path, shapes):
    header, offset = {}, 0
    for name, shape in shapes.items():
        end = offset + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for shape in shapes.values():
            is_gain = len(shape) == 1
            for start in range(0, math.prod(shape), 1 << 22):
                count = min(1 << 22, math.prod(shape) - start)
                values = (random.random(count, np.float32) - 0.5) / 16 + is_gain
                file.write((values.view("<u4") >> 16).astype("<u2").tobytes())


def write_tokenizer(folder, size):
    """It has one merge, so a prompt takes about a token for each byte."""
    spare = itertools.count(256)
    letters = [
        chr(b if 32 < b < 127 or (b > 160 and b != 173) else next(spare)) for b in range(256)
    ]
    words = (f"Ġw{number}" for number in range(size - 258))
    pieces = ["<|endoftext|>", *letters, "th", *words]
    (folder / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
    (folder / "merges.txt").write_text("#version: 0.2\nt h\n")


def write_llama(folder, config=CONFIG):
    folder.mkdir(parents=True, exist_ok=True)
    write_weights(folder / "model.safetensors", tensor_shapes(config))
    write_tokenizer(folder, config["vocab_size"])
    # Last, so that a folder that has it is whole.
    (folder / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    write_llama(Path(sys.argv[1]))
