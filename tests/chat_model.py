"""A tiny model with a chat template, a start token, and a token that ends a turn; and ways to see
the prompts that it is given."""

import json

from support import call, tiny_tensors, write, write_safetensors, write_tiny_model

NO_PYTHON = {"DECODELAB_PYTHON": "/no/such/python"}
START, END_OF_TURN = 260, 261
TEMPLATE = """\
{{ bos_token }}{% for message in messages %}
[{{ message.role }}]{{ message.content }}{{ eos_token }}{% endfor %}
{% if add_generation_prompt %}[assistant]{% endif %}"""


def write_chat_model(folder, template=TEMPLATE, context=192, **tokenizer_config):
    """Its other tokens are those of write_tiny_model."""
    tensors = tiny_tensors(vocabulary=262, context=context)
    folder = write_tiny_model(folder, tensors, eos_token_id=END_OF_TURN)
    added = {259: "<|endoftext|>", START: "<s>", END_OF_TURN: "<end>"}
    config = {
        "added_tokens_decoder": {i: {"content": t, "special": True} for i, t in added.items()},
        "add_bos_token": True,
        "bos_token": "<s>",
        "eos_token": "<end>",
        "chat_template": template,
    }
    write(folder / "tokenizer_config.json", config | tokenizer_config)
    return folder


def write_script(folder, first_position, tokens):
    """Makes a chat model all but sure of these tokens, from that position on, whatever it reads."""
    tensors = tiny_tensors(vocabulary=262, context=192)
    for name in tensors.keys() - {"wte.weight", "ln_f.weight"}:
        tensors[name] = tensors[name] * 0
    for position, token in enumerate(tokens, first_position - 1):
        tensors["wpe.weight"][position] = 64 * tensors["wte.weight"][token]
    write_safetensors(folder / "model.safetensors", tensors)
    return folder


TURNS = "{% for m in messages %}{{ m.content }}<end>{% endfor %}"


def write_talking_model(
    folder, template=TURNS, prompt_tokens=2, says=(*b"ok", END_OF_TURN, *b"more"), **config
):
    """It talks on past <end>, which is not its end token."""
    folder = write_chat_model(folder, template, **{"eos_token": "<|endoftext|>"} | config)
    write(folder / "generation_config.json", {"eos_token_id": 259})
    return write_script(folder, prompt_tokens, says)


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def experiment_of(model, prompts=("a", "b"), **keys):
    return write("e.yaml", {"model": str(model), "prompts": prompts, "max_new_tokens": 4} | keys)


def first_prompts(file, *arguments):
    return json.loads(call("plan", file, *arguments, "--json").out)["first_prompts"]


def first_texts(file, *arguments):
    return [prompt["text"] for prompt in first_prompts(file, *arguments)]


def ids(*arguments):
    return [int(word) for word in call("tokenize", *arguments).out.split()]
