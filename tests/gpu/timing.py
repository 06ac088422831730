"""Times the headline sweep against transformers, on random checkpoints of real sizes.

Both sides run in this process, and are timed from loading the model to their last result.
transformers has no stochastic beam search, so it draws as many sequences as the widest cells do.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

import random_llama
import torch
import transformers

import decodelab as dl

TEMPERATURES = [0.25, 0.5, 0.75, 1.0]
SWEEP = {
    "strategy": ["ancestral", "stochastic_beam"],
    "temperature": TEMPERATURES,
    "beam_width": [2, 4, 8, 16],
}
SEQUENCES, NEW_TOKENS, PROMPT_TOKENS = 32, 16, 9
CONFIGS = {
    "gpt2": {"model_type": "gpt2", "eos_token_id": 0, "bos_token_id": 0},
    "llama": random_llama.CONFIG,
    "qwen3": {"model_type": "qwen3", "hidden_size": 4096, "intermediate_size": 12288}
    | {"num_hidden_layers": 36, "num_attention_heads": 32, "num_key_value_heads": 8}
    | {"head_dim": 128, "vocab_size": 151936, "max_position_embeddings": 40960, "eos_token_id": 0},
    "tiny_qwen3": {"model_type": "qwen3", "hidden_size": 64, "intermediate_size": 96}
    | {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    | {"head_dim": 16, "vocab_size": 512, "eos_token_id": 0},
    "tiny": {"model_type": "gpt2", "n_layer": 2, "n_embd": 48, "vocab_size": 512}
    | {"eos_token_id": 0, "bos_token_id": 0},
}
# How many prefixes the cells share depends on how peaked the logits are. With this standard
# deviation, the sweep takes about as many rows as on the real GPT-2.
LOGIT_SPREAD = 4.5

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
# cuDNN's attention makes a plan for each new length, which made a step of `generate` on an H100
# take 150 ms in place of 42.
torch.backends.cuda.enable_cudnn_sdp(False)


def write_random_model(name, folder, device):
    """GPT-2 is stored in float32 and the others in bfloat16, as the real ones are."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**CONFIGS[name])
    is_gpt2 = config.model_type == "gpt2"
    with torch.device(device), torch.no_grad():
        dtype = torch.float32 if is_gpt2 else torch.bfloat16
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
        norm = model.transformer.ln_f if is_gpt2 else model.model.norm
        # Random signs keep a tied embedding from predicting its own token.
        signs = torch.randint_like(norm.weight, 2) * 2 - 1
        norm.weight.copy_(signs * LOGIT_SPREAD / config.initializer_range / config.hidden_size**0.5)
    model.save_pretrained(folder)
    random_llama.write_tokenizer(folder, config.vocab_size)
    return folder


def load_peer(folder, precision, device):
    dtype = getattr(torch, precision)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)


def with_generate(model, prompts):
    """One batch of all the prompts for each temperature."""
    for temperature in TEMPERATURES:
        model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            do_sample=True,
            top_k=0,
            temperature=temperature,
            num_return_sequences=SEQUENCES,
            max_new_tokens=NEW_TOKENS,
            pad_token_id=0,
        ).tolist()


def with_own_loop(model, prompts):
    """The same batches, but each prompt goes through the model once before it is repeated."""
    for temperature in TEMPERATURES:
        output = model(prompts, logits_to_keep=1)
        cache = output.past_key_values
        cache.batch_repeat_interleave(SEQUENCES)
        logits = output.logits[:, -1].repeat_interleave(SEQUENCES, 0)
        tokens = []
        for step in range(NEW_TOKENS):
            if step > 0:
                logits = model(tokens[-1], past_key_values=cache).logits[:, -1]
            tokens.append(torch.multinomial((logits.float() / temperature).softmax(-1), 1))
        torch.cat(tokens, 1).tolist()


def time_peer(decode, folder, prompts, precision, device):
    start = time.perf_counter()
    with torch.inference_mode():
        decode(load_peer(folder, precision, device), prompts.to(device))
    return time.perf_counter() - start


def time_ours(folder, prompts, precision, device):
    """Returns the seconds and the model rows."""
    experiment = {"model": str(folder), "max_new_tokens": NEW_TOKENS, "sweep": SWEEP}
    experiment["prompts"] = [{"prompt_tokens": tokens} for tokens in prompts.tolist()]
    flags = {"device": device, "backend": "portable", "report": False, "quiet": True}
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        dl.run(experiment, precision=precision, out=out, **flags)
        seconds = time.perf_counter() - start
        return seconds, json.loads(Path(out, "manifest.json").read_text())["work"]["model_rows"]


def name_of(device):
    return "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)


def compare(name, device, prompt_count, rounds):
    where = name_of(device)
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_random_model(name, Path(scratch), device)
        prompts = torch.randint(1, 500, (prompt_count, PROMPT_TOKENS))
        for precision in ("float32", "bfloat16"):
            job = folder, prompts, precision, device
            ours, peers = [], {with_generate: [], with_own_loop: []}
            for _ in range(rounds + 1):  # The first round loads CUDA's code, and is left out.
                seconds, rows = time_ours(*job)
                ours.append(seconds)
                for decode, times in peers.items():
                    times.append(time_peer(decode, *job))
            print(
                f"{name} in {precision} on {where}: decodelab {statistics.median(ours[1:]):.2f} s, "
                f"with {rows / prompt_count:.0f} rows a prompt"
            )
            for decode, times in peers.items():
                ratios = sorted(peer / own for peer, own in zip(times[1:], ours[1:], strict=True))
                print(
                    f"  transformers {decode.__name__.replace('_', ' ')}: "
                    f"{statistics.median(times[1:]):.2f} s, {statistics.median(ratios):.2f} times "
                    f"as long ({ratios[0]:.2f} to {ratios[-1]:.2f})",
                    flush=True,
                )
