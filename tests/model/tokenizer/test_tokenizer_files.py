"""A tokenizer's files as users have them: what they change in a run, and what is refused."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import Run, call, generate, refused, tiny_tensors, write, write_tiny_model

END = 259
TEXT = {"Sequence": {"id": "A", "type_id": 0}}
MARKER = {"SpecialToken": {"id": "<|endoftext|>", "type_id": 0}}
FUSE = {"type": "Fuse"}
STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
DOUBLE = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}


def template(*items):
    special = {"<|endoftext|>": {"ids": [END]}}
    return {"type": "TemplateProcessing", "single": items, "special_tokens": special}


def split(pattern, behavior="Isolated"):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior}


def decoders(*steps):
    return {"decoder": {"type": "Sequence", "decoders": steps}}


@pytest.fixture
def folder(tiny):
    return shutil.copytree(tiny, "m")


@pytest.fixture
def write_json(folder):
    """Gives the model a tokenizer.json that says what its older files do, but for the changes."""

    def make(model=None, **changes):
        vocabulary = json.loads(Path("m/vocab.json").read_text())
        bpe = {"type": "BPE", "vocab": vocabulary, "merges": ["t h", "th e", "Ġ the"]}
        content = {
            "added_tokens": [{"id": END, "content": "<|endoftext|>", "special": True}],
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
            "decoder": {"type": "ByteLevel"},
            "model": bpe | (model or {}),
        }
        write("m/tokenizer.json", content | changes)

    return make


def ids(text):
    return [int(word) for word in call("tokenize", text, "model=m").out.split()]


def test_a_fine_tunes_added_tokens_are_read_and_generated():
    tensors = tiny_tensors(vocabulary=261)
    tensors["ln_f.weight"][:] = 0  # The last hidden vector is then the bias, whatever came before.
    tensors["wte.weight"][260] = 10 * tensors["ln_f.bias"]
    write_tiny_model("m", tensors)
    write("m/added_tokens.json", {"<séparé>": 260})
    assert ids("a<séparé>the") == [97, 260, 257]
    [sample] = generate("a", "model=m", "strategy=greedy", "max_new_tokens=2")
    assert (sample["tokens"], sample["text"]) == ([260, 260], "<séparé><séparé>")


def test_the_class_says_how_the_older_files_are_read(folder):
    write("m/vocab.json", json.loads(Path("m/vocab.json").read_text()) | {"<|padding|>": 260})
    assert ids("e\u0301<|padding|>") == list("e\u0301<|padding|>".encode())
    write("m/tokenizer_config.json", {"tokenizer_class": "GPTNeoXTokenizerFast"})
    assert ids("e\u0301<|padding|>") == [0xC3, 0xA9, 260]


def test_a_start_token_begins_each_prompt_once(write_json):
    write_json(post_processor=template(MARKER, TEXT))
    prompts = ["the", "a", "<|endoftext|>b"]
    run = Run(write("e.yaml", {"model": "m", "prompts": prompts, "max_new_tokens": 2}))
    assert [prompt["tokens"] for prompt in run.prompts] == [[END, 257], [END, 97], [END, 98]]


@pytest.mark.parametrize("source", ["post_processor", "add_eos_token"])
def test_tokens_after_a_text_are_left_out_with_a_warning(write_json, source):
    if source == "post_processor":
        write_json(post_processor=template(TEXT, MARKER))
    else:
        write("m/tokenizer_config.json", {"add_eos_token": True})
    done = call("tokenize", "the", "model=m")
    assert done.out == "257\n"
    assert "put the ids [259] after every text. They are left out" in done.err


def test_stored_work_is_kept_only_while_the_tokenizer_behaves_alike(write_json):
    file = write("e.yaml", {"model": "m", "prompts": ["the"], "max_new_tokens": 2})
    first = Run(file)
    write_json()
    again = Run(file)
    assert first.rows > 0 and again.rows == 0
    write_json(normalizer={"type": "NFC"})
    assert Run(file).rows == first.rows


NOT_IMPLEMENTED = {
    "model: the type 'Unigram'": {"model": {"type": "Unigram", "vocab": [["a", -1.5]]}},
    "model: the type 'WordPiece'": {"model": {"type": "WordPiece"}},
    "model: dropout": {"model": {"dropout": 0.1}},
    "model: continuing_subword_prefix": {"model": {"continuing_subword_prefix": "##"}},
    "model: end_of_word_suffix": {"model": {"end_of_word_suffix": "</w>"}},
    "normalizer: the type 'NFKC'": {"normalizer": {"type": "NFKC"}},
    "normalizer: the type 'Lowercase'": {
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Lowercase"}]}
    },
    "Replace with a Regex": {"normalizer": DOUBLE | {"pattern": {"Regex": " +"}}},
    "Replace with an empty String": {"normalizer": DOUBLE | {"pattern": {"String": ""}}},
    "a Sequence of over 32 steps": decoders(*[FUSE] * 33),
    "normalizer: making a text over 64 times as long": {
        "normalizer": {"type": "Sequence", "normalizers": [DOUBLE] * 7}
    },
    "decoder: making a text over 64 times as long": decoders(*[DOUBLE] * 7),
    "pre_tokenizer: the type 'Whitespace'": {"pre_tokenizer": {"type": "Whitespace"}},
    "the Split behavior 'Contiguous'": {"pre_tokenizer": split("a", "Contiguous")},
    r"'\h' in the pattern '\h+'": {"pre_tokenizer": split(r"\h+")},
    "'&&' in the pattern '[a&&b]'": {"pre_tokenizer": split("[a&&b]")},
    "'(?m' in the pattern '(?m:.)'": {"pre_tokenizer": split("(?m:.)")},
    "the Metaspace prepend_scheme 'last'": {
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "last"}
    },
    "a second ByteLevel": {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "ByteLevel"}] * 2}
    },
    "post_processor: the type 'BertProcessing'": {"post_processor": {"type": "BertProcessing"}},
    "a TemplateProcessing that does not hold the text once": {"post_processor": template(MARKER)},
    "a second TemplateProcessing": {
        "post_processor": {"type": "Sequence", "processors": [template(MARKER, TEXT)] * 2}
    },
    "decoder: the type 'CTC'": {"decoder": {"type": "CTC"}},
    "Strip after no other step": decoders(STRIP),
    "a Strip of anything but one first space": decoders(FUSE, STRIP | {"stop": 1}),
    "a tokenizer with neither ByteLevel nor a decoder": {"pre_tokenizer": None, "decoder": None},
}


@pytest.mark.parametrize("what", NOT_IMPLEMENTED)
def test_what_is_not_implemented_is_refused_by_name(write_json, what):
    write_json(**NOT_IMPLEMENTED[what])
    refused(
        "tokenize",
        "a",
        "model=m",
        "--backend=tuned",
        saying=["m/tokenizer.json: ", f"{what} is not implemented"],
    )


BROKEN = {
    "the id of 'a' is not a whole number": {"model": {"vocab": {"a": -1}}},
    "the id of 'b' is not a whole number": {"model": {"vocab": {"b": 2**32}}},
    'ignore_merges must be true or false, not "false"': {"model": {"ignore_merges": "false"}},
    "the vocabulary is missing": {"model": {"vocab": {}}},
    "merge 2 is not two pieces": {"model": {"merges": [["t", "h"], ["t", "h", "e"]]}},
    "a merge needs 'ab'": {"model": {"merges": ["a b"]}},
    "the token id 1.5 is not a whole number": {"added_tokens": [{"id": 1.5, "content": "a"}]},
    "longer than 1000 bytes": {"added_tokens": [{"id": 260, "content": "a" * 1001}]},
    "the start token 300 is not in the vocabulary": {
        "post_processor": template(MARKER, TEXT)
        | {"special_tokens": {"<|endoftext|>": {"ids": [300]}}}
    },
    "the pattern '(a' is wrong": {"pre_tokenizer": split("(a")},
    "normalizer: key 'type' not found": {"normalizer": {"kind": "NFC"}},
}


@pytest.mark.parametrize("what", BROKEN)
def test_a_broken_tokenizer_json_is_refused(write_json, what):
    write_json(**BROKEN[what])
    refused("tokenize", "a", "model=m", saying=["m/tokenizer.json: ", what])


@pytest.mark.parametrize(
    ("file", "content", "saying"),
    [
        ("tokenizer_config.json", {"tokenizer_class": "BartTokenizer"}, "'BartTokenizer' without"),
        ("tokenizer_config.json", {"split_special_tokens": True}, "split_special_tokens is not"),
        ("tokenizer_config.json", {"add_bos_token": True, "bos_token": "<s>"}, "'<s>' is not in"),
        ("tokenizer_config.json", {"add_prefix_space": "false"}, "add_prefix_space must be true"),
        ("special_tokens_map.json", {"bos_token": {}}, "bos_token: key 'content' not found"),
        ("special_tokens_map.json", ["<s>"], "is not a JSON object"),
        ("added_tokens.json", {"<s>": "260"}, 'the token id "260" is not a whole number'),
        ("added_tokens.json", '{"<s>": 2', "broken JSON"),
    ],
)
def test_a_side_file_that_cannot_be_followed_is_refused(folder, file, content, saying):
    write(f"m/{file}", content)
    refused("tokenize", "a", "model=m", "--backend=tuned", saying=[f"m/{file}", saying])


def test_a_sentencepiece_model_alone_is_refused_with_what_it_lacks(folder):
    Path("m/vocab.json").rename("m/tokenizer.model")
    refused("generate", "a", "model=m", saying="tokenizer.model, needs its tokenizer_config.json")


@pytest.mark.skipif("SANITIZED" in os.environ, reason="too slow with sanitizers")
def test_a_vocabulary_of_262144_pieces():
    letters = [chr(0x4E00 + i) for i in range(512)]
    merges = [(a, b) for a in letters[1:] for b in letters]
    pieces = letters + [a + b for a, b in merges]
    bpe = {"vocab": {piece: i for i, piece in enumerate(pieces)}, "merges": merges}
    write("m/tokenizer.json", {"model": bpe, "decoder": FUSE})
    assert ids(letters[-1] * 3) == [262_143, 511]
