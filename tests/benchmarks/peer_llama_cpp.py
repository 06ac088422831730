"""llama.cpp as a contender, through `llama-batched-bench`.

That program is generous to it. It feeds random tokens, so it chooses none, and it gives every
sequence the same prompt. Its times leave out loading the model and copying the prompt's cache.
"""

import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import CACHE, Peer, call, installed, run

# The cache of a sequence is allocated in multiples of this many positions.
PADDING = 256


class LlamaCpp(Peer):
    def _file(self):
        return (
            CACHE / f"llama.cpp-{self.job['model'].replace('/', '--')}-{self.job['weights']}.gguf"
        )

    def prepare(self):
        installed("llama.cpp")
        if not self._file().exists():
            call(convert, self.job | {"file": str(self._file())})

    def phases(self):
        job = self.job
        sequences = len(job["texts"]) * job["samples"]
        workers = min(job["threads"], sequences) if job["workers"] else 1
        shares = [len(range(worker, sequences, workers)) for worker in range(workers)]
        with ThreadPoolExecutor(workers) as pool:
            results = pool.map(lambda share: self._bench(share, job["threads"] // workers), shares)
            return max(results, key=sum)

    def _bench(self, sequences, threads):
        job = self.job
        prompt, tokens = job["prompt_tokens"], job["tokens"]
        if job["unified"]:
            positions = prompt + sequences * tokens
        else:
            positions = sequences * math.ceil((prompt + tokens) / PADDING) * PADDING
        values = {
            "--model": self._file(),
            "--threads": threads,
            "--n-gpu-layers": 0,
            "--ctx-size": positions,
            "--ubatch-size": job["batch"],
            "--flash-attn": job["flash"],
            "--cache-type-k": job["cache"],
            "--cache-type-v": job["cache"],
            "-npp": prompt,
            "-ntg": tokens,
            "-npl": sequences,
            "--output-format": "jsonl",
        }
        flags = [str(word) for pair in values.items() for word in pair]
        flags += "-pps", "--kv-unified" if job["unified"] else "--no-kv-unified"
        output = run([installed("llama.cpp") / "llama-batched-bench", *flags]).output
        [result] = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
        return result["t_pp"], result["t_tg"]


def describe(writer, config):
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")  # The benchmark reads and writes no text.


def convert(job):
    """Writes a Llama as a GGUF file."""
    import gguf
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.from_pretrained(job["model"])
    if config.model_type != "llama":
        sys.exit("only a Llama is converted for llama.cpp; choose other contenders with --against")
    model = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)
    unfinished = Path(job["file"] + ".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    describe(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    types = gguf.GGMLQuantizationType
    for name, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        if ".q_proj." in name or ".k_proj." in name:
            # llama.cpp rotates neighbouring elements, where transformers pairs the halves of a head.
            halves = values.reshape(-1, 2, config.head_dim // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        kind = types[job["weights"].upper()] if values.ndim == 2 else types.F32
        name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(job["file"])
