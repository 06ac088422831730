"""Times long traces of one prompt in bfloat16, on a random checkpoint of Qwen3-8B's shape.

Each engine is loaded and warmed up before its clock starts, and samples from the whole distribution.
"""

import gc
import importlib.util
import tempfile
import time
import warnings
from pathlib import Path

import timing
import torch
import transformers

import decodelab as dl

PROMPT = "A train leaves at noon and goes at sixty miles an hour. When has it gone two hundred?"
WARM_UP_TOKENS = 40
MOST_SAMPLES = 192


def position_bytes(config):
    return 2 * 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim


def weight_bytes(folder, config):
    """Those that a step reads, which leaves out the embedding."""
    stored = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
    return stored - 2 * config.vocab_size * config.hidden_size


def bandwidth(device):
    """In bytes a second: a GPU's by its specification, and a CPU's by summing a large tensor."""
    if device != "cpu":
        card = torch.cuda.get_device_properties(device)
        return 2 * card.memory_clock_rate * 1e3 * card.memory_bus_width / 8
    numbers = torch.ones(2**26)
    start = time.perf_counter()
    numbers.sum()
    return numbers.nbytes / (time.perf_counter() - start)


def samples_that_fit(folder, config, tokens, device):
    """So many that every engine holds them all at once, with room to spare."""
    if device == "cpu":
        return 8
    room = torch.cuda.mem_get_info(device)[0] * 0.75 - weight_bytes(folder, config)
    fitting = int(room / (position_bytes(config) * (len(PROMPT) + tokens)))
    return max(1, min(MOST_SAMPLES, fitting))


# Each of these loads an engine. It returns a function that decodes, and counts the new tokens.


def decodelab(folder, device, _prompt, samples, _tokens):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*fused kernel")  # The reference is not what is timed.
        model = dl.LanguageModel(str(folder), device=device, precision="bfloat16", quiet=True)

    def decode(tokens):
        made = model.generate(PROMPT, samples=samples, max_new_tokens=tokens, stop_at_eos=False)
        return sum(len(sample.tokens) for sample in made)

    return decode


def sampling(samples, tokens):
    return transformers.GenerationConfig(
        do_sample=True,
        top_k=0,
        num_return_sequences=samples,
        max_new_tokens=tokens,
        eos_token_id=-1,
        pad_token_id=0,
    )


def generate(folder, device, prompt, samples, _tokens):
    model = timing.load_peer(folder, "bfloat16", device)
    ids = torch.tensor([prompt], device=device)

    def decode(tokens):
        made = model.generate(ids, sampling(samples, tokens), attention_mask=torch.ones_like(ids))
        return made[:, len(prompt) :].cpu().numel()

    return decode


def continuous_batching(folder, device, prompt, samples, _tokens):
    model = timing.load_peer(folder, "bfloat16", device)
    # On a CPU it would take most of the machine's memory.
    options = transformers.ContinuousBatchingConfig(num_blocks=64 if device == "cpu" else None)

    def decode(tokens):
        made = model.generate_batch([prompt] * samples, sampling(1, tokens), options)
        return sum(len(each.generated_tokens) for each in made.values())

    return decode


def vllm(folder, _device, prompt, samples, most_tokens):
    from vllm import LLM, SamplingParams

    length = len(prompt) + most_tokens + 1
    engine = LLM(str(folder), dtype="bfloat16", skip_tokenizer_init=True, max_model_len=length)

    def decode(tokens):
        options = SamplingParams(n=samples, max_tokens=tokens, ignore_eos=True, detokenize=False)
        [made] = engine.generate([{"prompt_token_ids": prompt}], options, use_tqdm=False)
        return sum(len(each.token_ids) for each in made.outputs)

    return decode


def free_memory():
    gc.collect()
    torch.cuda.empty_cache()


def tokens_a_second(load, folder, device, prompt, samples, tokens):
    free_memory()
    decode = load(folder, device, prompt, samples, tokens)
    decode(min(tokens, WARM_UP_TOKENS))
    start = time.perf_counter()
    made = decode(tokens)
    seconds = time.perf_counter() - start
    if made != samples * tokens:
        raise RuntimeError(f"it made {made} tokens, and not {samples * tokens}")
    return made / seconds


def compare(name, device, samples, tokens):
    """If `samples` is None, it takes as many as fit."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = timing.write_random_model(name, Path(scratch), device)
        config = transformers.AutoConfig.from_pretrained(folder)
        free_memory()
        samples = samples or samples_that_fit(folder, config, tokens, device)
        prompt = [1 + i for i in range(len(PROMPT))]  # About as long as ours, at a token a byte.
        job = folder, device, prompt, samples, tokens

        # A step must read the weights, the prompt, and each sample's own positions.
        positions = len(prompt) + samples * tokens / 2
        step_bytes = weight_bytes(folder, config) + positions * position_bytes(config)
        speed = bandwidth(device)
        limit = samples * speed / step_bytes
        ours = tokens_a_second(decodelab, *job)
        print(
            f"{name} on {timing.name_of(device)}, {samples} samples of {tokens} tokens: decodelab "
            f"{ours:,.0f} tokens a second\n  {ours / limit:.0%} of the {limit:,.0f} that "
            f"{speed / 1e9:,.0f} GB/s of memory allow",
            flush=True,
        )

        peers = {
            "transformers' generate": generate,
            "transformers' continuous batching": continuous_batching,
        }
        if importlib.util.find_spec("vllm") and device != "cpu":
            peers["vLLM"] = vllm
        for label, load in peers.items():
            try:
                theirs = tokens_a_second(load, *job)
            except Exception as error:  # One peer's failure must not hide the others' figures.
                print(f"  {label} failed: {error!r:.300}", flush=True)
            else:
                print(
                    f"  {label}: {theirs:,.0f}; ours is {ours / theirs:.2f} times that", flush=True
                )
