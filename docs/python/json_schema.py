"""A JSON Schema as a constraint, through xgrammar. It needs `pip install xgrammar`.

It replaces the built-in `json_schema`, and also takes what no pattern can say, such as recursion.

`ancestral` masks token by token, as other engines do. `astar` draws from the model given that its
text fits the schema. Both write only valid JSON, but not the same JSON equally often.
"""

import functools
import json

import numpy as np
import xgrammar

import decodelab as dl


@functools.cache
def compiler(vocabulary):
    # decodelab deals with end tokens itself, so xgrammar's is one that the model lacks.
    tokens = xgrammar.TokenizerInfo([*vocabulary, b""], stop_token_ids=[len(vocabulary)])
    return xgrammar.GrammarCompiler(tokens)


class JsonState:
    """A matcher changes as it reads, so each state has a fork of its own."""

    def __init__(self, matcher, size):
        self.matcher, self.size = matcher, size

    def accepts(self):
        return self.matcher.is_completed()

    def allowed(self):
        bits = xgrammar.allocate_token_bitmask(1, self.size + 1)
        self.matcher.fill_next_token_bitmask(bits)
        flags = np.unpackbits(bits.numpy().view(np.uint8), bitorder="little")
        return flags[: self.size].astype(bool)

    def after(self, token):
        matcher = self.matcher.fork()
        return JsonState(matcher, self.size) if matcher.accept_token(token) else None


@dl.constraint(default="")
def json_schema(schema, vocabulary):
    """The text must be JSON that fits this schema."""
    grammar = compiler(vocabulary).compile_json_schema(schema, any_whitespace=False)
    return JsonState(xgrammar.GrammarMatcher(grammar), len(vocabulary))


SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"enum": ["Paris", "Port Louis", "Lyon", "New Orleans"]},
        "capital": {"type": "boolean"},
    },
    "required": ["city", "capital"],
}

if __name__ == "__main__":
    results = dl.run(
        name="json-schema",
        prompts=['{"city": "Oslo", "capital": true}\n{"city": "Milan", "capital": false}\n'],
        json_schema=json.dumps(SCHEMA),
        max_new_tokens=24,
        samples=200,
        strategy=["ancestral", "astar"],
    )
    valid = results.samples.query("finish != 'failed'")
    print(valid.groupby("strategy")["text"].value_counts())
