"""A tiny model with a chat template, a start token, and a token that ends a turn."""

from support import tiny_tensors, write, write_tiny_model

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


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}
