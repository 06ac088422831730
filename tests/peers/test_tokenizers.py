"""Live comparisons with the tokenizers library, and with transformers for the older files.

DECODELAB_TOKENIZER_TEXT may name a further text file for the real vocabularies; -s shows its counts.
"""

import itertools
import json
import os
import random
import shutil
import unicodedata
from functools import cache
from importlib.resources import files
from pathlib import Path

import pytest
import transformers as hf
from huggingface_hub import hf_hub_download
from llama_models.llama3.tokenizer import Tokenizer as MetaTokenizer
from support import GPT2, ROOT, call, refused, write
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as pre
from tokenizers.trainers import BpeTrainer
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.integrations.mistral.tokenizer import MistralConverter

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROSE = "\n".join(
    path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
)
SPACES = [*" " * 2, *"\n\t\x0b\x85\xa0\u180e\u3000", "  ", " " * 30, "\n\n", "\r\n"]
WORDS = ["'s", "'S", "'ll", "'LL", "'ſ", "’t", "the", " the", "The", "camelCase", "HTTPServer"]
SIGNS = [*"1½Ⅷ²٣_-/\\$\0", "23", "4567", "1. ", "3.14", "...", "!?"]
MARKS = [*"é\u0301\u212b\u0344\u0958ǅß", "e\u0301", "a\u0323\u0307", "q\u0307\u0323", "Über"]
SCRIPTS = [*"한、😀\ufeff", "\u1112\u1161\u11ab", "\u1100\u1161\u11a7", "日本語", "👩\u200d💻"]
LIKE_PIECES = ["▁", "▁▁", "Ġ", "<0x41>", "<", "<|", "|>", "\ufffd"]
FRAGMENTS = SPACES + WORDS + SIGNS + MARKS + SCRIPTS + LIKE_PIECES
# The libraries follow different versions of Unicode, so these are characters that all of them know.
CHARACTERS = [
    chr(code)
    for code in itertools.chain(range(0x3400), range(0xF900, 0x10000), range(0x1D100, 0x1D800))
    if unicodedata.ucd_3_2_0.category(chr(code)) != "Cn"
]


def hard_text(reference, seed, parts):
    chance = random.Random(seed)
    added = [token.content for _, token in sorted(reference.get_added_tokens_decoder().items())]
    pools = [FRAGMENTS, FRAGMENTS, FRAGMENTS, "abcehst ", CHARACTERS, added[:30] or " "]
    return "".join(chance.choice(chance.choice(pools)) for _ in range(parts))


def our_ids(folder, text):
    done = call("tokenize", "--file", write("text.txt", text), f"tokenizer={folder}")
    return [int(word) for word in done.out.split()]


def our_text(folder, ids):
    path = write("ids.txt", " ".join(map(str, ids)))
    return call("tokenize", "--decode", "--file", path, f"tokenizer={folder}").out


def reference_ids(reference, text):
    """Unlike the library, decodelab does not repeat a start token that the text begins with."""
    start, bare = reference.encode("").ids, reference.encode(text, add_special_tokens=False).ids
    return bare if bare[: len(start)] == start else start + bare


def assert_same(ours, theirs):
    """Shows the first difference, since pytest would take minutes to compare such long lists."""
    pairs = enumerate(itertools.zip_longest(ours, theirs))
    if (at := next((i for i, (a, b) in pairs if a != b), None)) is not None:
        around = slice(max(at - 8, 0), at + 8)
        pytest.fail(f"at {at}: {ours[around]!r}, but the reference has {theirs[around]!r}")


def assert_agrees(folder, reference, text, decode=True):
    ids = reference_ids(reference, text)
    assert_same(our_ids(folder, text), ids)
    if decode:
        assert_same(our_text(folder, ids), reference.decode(ids, skip_special_tokens=False))
    return len(ids)


def saved(reference):
    """Reads the file back, so that the reference too knows only what the file says."""
    return Tokenizer.from_file(str(write("t/tokenizer.json", reference.to_str())))


def starting_with(token, reference):
    special = [(token, reference.token_to_id(token))]
    return processors.TemplateProcessing(single=f"{token} $A", special_tokens=special)


def prepend_normalizer():
    return normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])


# Real vocabularies.


def from_hub(name):
    return Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


def llama3():
    meta = MetaTokenizer.get_instance()
    path = files("llama_models") / "llama3/tokenizer.model"
    reference = TikTokenConverter(
        str(path), pattern=meta.pat_str, extra_special_tokens=meta.special_tokens
    ).converted()
    reference.post_processor = processors.Sequence(
        [reference.post_processor, starting_with("<|begin_of_text|>", reference)]
    )
    assert reference.encode(PROSE).ids == meta.encode(PROSE, bos=True, eos=False)
    return reference


def tekken():
    path = files("mistral_common") / "data/tekken_240911.json"
    reference = MistralConverter(str(path)).converted()
    reference.post_processor = starting_with("<s>", reference)
    return reference


def mistral_metaspace():
    Path("pieces").mkdir()
    shutil.copy(files("mistral_common") / "data/tokenizer.model.v1", "pieces/tokenizer.model")
    reference = hf.LlamaTokenizer.from_pretrained("pieces", add_bos_token=True).backend_tokenizer
    assert isinstance(reference.pre_tokenizer, pre.Metaspace)
    return reference


def mistral_prepend():
    reference = mistral_metaspace()
    reference.normalizer, reference.pre_tokenizer = prepend_normalizer(), None
    return reference


REAL = {
    "gpt2": lambda: from_hub(GPT2),
    "smollm2": lambda: from_hub(SMOLLM2),
    "pythia": lambda: from_hub("EleutherAI/pythia-160m"),
    "llama3": llama3,
    "tekken": tekken,
    "mistral_metaspace": mistral_metaspace,
    "mistral_prepend": mistral_prepend,
}


@pytest.mark.parametrize("name", REAL)
def test_a_real_vocabulary(name):
    reference = saved(REAL[name]())
    hard = hard_text(reference, 0, 40_000)
    if name == "smollm2":  # The library drops a byte that has no token, and decodelab refuses it.
        assert reference.encode("a\x04").ids == reference.encode("a").ids
        refused("tokenize", "a\x04", "tokenizer=t", saying="no token for byte 0x04")
        whole = {c for c in set(hard) if reference.decode(reference.encode(c).ids) == c}
        hard = "".join(c for c in hard if c in whole)
    assert_agrees("t", reference, PROSE + hard)
    assert_agrees("t", reference, " " + hard_text(reference, 1, 10), decode=False)
    if path := os.environ.get("DECODELAB_TOKENIZER_TEXT"):
        count = assert_agrees("t", reference, (ROOT / path).read_bytes().decode())
        print(f"\n{name}: all {count} ids of {path} are equal")


def test_smollm2_keeps_the_split_of_digits_that_autotokenizer_loses():
    rebuilt = hf.AutoTokenizer.from_pretrained(SMOLLM2)
    for text, by_file, by_class in [
        ("a\n\n1. one", [81, 1116, 33, 30, 582], [81, 198, 198, 33, 30, 582]),
        ("x =  5", [104, 446, 256, 37], [104, 446, 216, 216, 37]),
    ]:
        assert our_ids(SMOLLM2, text) == by_file
        assert rebuilt(text).input_ids == by_class


# Small vocabularies, for each component and option.

BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]


@cache
def trained(byte_level):
    """Its merges cross the usual borders of words, so that a wrong split changes the ids."""
    learner = Tokenizer(models.BPE())
    texts = [hard_text(learner, seed, 12) for seed in range(1500)]
    if byte_level:
        learner.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
        alphabet = pre.ByteLevel.alphabet()
    else:
        texts += [text.replace(" ", "▁") for text in texts]
        texts = ["".join(c for c in text if c < "\u0100" or c == "▁") for text in texts]
        alphabet = ["▁"]
    learner.train_from_iterator(
        texts, BpeTrainer(vocab_size=1500, initial_alphabet=alphabet, show_progress=False)
    )
    model = json.loads(learner.to_str())["model"]
    return sorted(model["vocab"]), [tuple(merge) for merge in model["merges"]]


def small(byte_level, extra=(), merges=lambda merges: merges, **options):
    pieces, learnt = trained(byte_level)
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys([*pieces, *extra]))}
    return Tokenizer(models.BPE(vocabulary, merges(learnt), **options))


def byte_level(*before, after=(), prefix=False, regex=False, normalizer=None, added=(), **options):
    reference = small(True, **options)
    steps = [*before, pre.ByteLevel(add_prefix_space=prefix, use_regex=regex), *after]
    reference.pre_tokenizer = pre.Sequence(steps)
    reference.normalizer = normalizer
    reference.decoder = decoders.ByteLevel()
    reference.add_tokens([AddedToken("<s>", special=True), *added])
    return reference


def fallback(*steps, normalizer=None, added=(), strip=1, bytes_known=256, **options):
    options = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True} | options
    reference = small(False, ["<unk>", *BYTE_PIECES[:bytes_known]], **options)
    reference.pre_tokenizer = pre.Sequence(list(steps))
    reference.normalizer = normalizer
    parts = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    reference.decoder = decoders.Sequence([*parts, decoders.Strip(" ", left=strip)])
    reference.add_tokens([AddedToken("<s>", special=True), *added])
    return reference


def with_start(reference):
    reference.post_processor = starting_with("<s>", reference)
    return reference


def of_class(tokenizer_class, is_byte_level, extra=()):
    pieces, merges = trained(is_byte_level)
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys([*pieces, *extra]))}
    return tokenizer_class(vocab=vocabulary, merges=merges).backend_tokenizer


def gemma():
    reference = of_class(hf.GemmaTokenizer, False, ["<unk>", *BYTE_PIECES])
    runs = [character * n for character in "▁\n" for n in range(2, 9)]
    unused = [f"<unused{i}>" for i in range(6000)]
    reference.add_tokens([AddedToken(text, normalized=False) for text in runs + unused])
    reference.post_processor = starting_with("<bos>", reference)
    return reference


def flagged(normalized):
    return [
        AddedToken("<l>", lstrip=True, normalized=normalized),
        AddedToken("<r>", rstrip=True, normalized=normalized),
        AddedToken("<lr>", lstrip=True, rstrip=True, normalized=normalized),
        AddedToken("the", single_word=True, normalized=normalized),
        AddedToken("\n\n", normalized=normalized),
    ]


OVERLAPPING = [
    AddedToken("ab", normalized=True),
    AddedToken("abc", normalized=True),
    AddedToken("bc", normalized=False),
    AddedToken("s><", normalized=False),
    AddedToken("Å", normalized=True),
    AddedToken("\u0323\u0307", normalized=False),
]
SMALL = {
    "qwen": lambda: of_class(hf.Qwen2Tokenizer, True),
    "gemma": gemma,
    "no regex": byte_level,
    "prefix space": lambda: byte_level(prefix=True, regex=True),
    "prefix space after a split": lambda: byte_level(pre.Digits(), prefix=True),
    "single digits": lambda: byte_level(pre.Digits(individual_digits=True), regex=True),
    "digits after bytes": lambda: byte_level(after=[pre.Digits(individual_digits=True)]),
    "nfc": lambda: byte_level(normalizer=normalizers.NFC()),
    "start token": lambda: with_start(byte_level(regex=True)),
    "ignore_merges": lambda: byte_level(regex=True, ignore_merges=True, merges=lambda m: m[:50]),
    "repeated merges": lambda: byte_level(merges=lambda merges: merges + merges[:100:3]),
    "raw flags": lambda: byte_level(added=flagged(False)),
    "normalized flags": lambda: byte_level(added=flagged(True), normalizer=normalizers.NFC()),
    "flags with a prefix": lambda: fallback(normalizer=prepend_normalizer(), added=flagged(False)),
    "overlapping tokens": lambda: byte_level(added=OVERLAPPING, normalizer=normalizers.NFC()),
    "prepend": lambda: with_start(fallback(normalizer=prepend_normalizer())),
    "prepend to added tokens": lambda: fallback(normalizer=prepend_normalizer(), added=["<x>"]),
    "replace": lambda: fallback(normalizer=normalizers.Replace("..", "e"), strip=0),
    "unk": lambda: fallback(byte_fallback=False, fuse_unk=False),
    "fused unk": lambda: fallback(byte_fallback=False),
    "some fallback bytes": lambda: fallback(bytes_known=0xE1),
    "metaspace after a split": lambda: fallback(
        pre.Split("1", "removed"), pre.Metaspace(prepend_scheme="first"), added=["<x>"]
    ),
}
for scheme, split in itertools.product(["always", "first", "never"], [False, True]):
    SMALL[f"metaspace {scheme} {split}"] = lambda scheme=scheme, split=split: fallback(
        pre.Metaspace(prepend_scheme=scheme, split=split)
    )
STARTS = ["", " ", "a b", " a", "  a", "▁a", "1a", "<s>", "<s>a", "<s> a", "<x>a <x>", "\na"]


@pytest.mark.parametrize("name", SMALL)
def test_a_component(name):
    reference = saved(SMALL[name]())
    assert_agrees("t", reference, hard_text(reference, 2, 6000))
    for text in STARTS:
        assert our_ids("t", text) == reference_ids(reference, text), repr(text)


PATTERNS = [" ", ".", Regex(r"\s"), Regex(r"[^\S\n]+|\d{1,2}"), Regex(r"e*"), Regex(r"(?=t)|^.|.$")]
PATTERNS += [Regex(r"\p{Han}+|[\x{41}-\x{5A}\]]|(?i:'s)(?<!x)")]


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", ["isolated", "removed", "merged_with_previous"])
def test_split(behavior, invert):
    for pattern in PATTERNS:
        reference = saved(byte_level(pre.Split(pattern, behavior, invert=invert)))
        assert_agrees("t", reference, hard_text(reference, 3, 3000), decode=False)


# vocab.json and merges.txt, which only transformers puts together with the side files.

OLDER = {
    "added_tokens.json": lambda size: {
        "added_tokens.json": {"<sep>": size, "<|story|>": size + 1, "p><": size + 2},
        "special_tokens_map.json": {"sep_token": "<sep>", "bos_token": {"content": "<|story|>"}},
        "tokenizer_config.json": {"add_bos_token": True},
    },
    "added_tokens_decoder": lambda size: {
        "tokenizer_config.json": {
            "added_tokens_decoder": {size: {"content": "<sep>", "rstrip": True, "special": True}},
            "add_prefix_space": True,
            "pad_token": "the",
        }
    },
    "add_bos_token": lambda _: {"tokenizer_config.json": {"add_bos_token": True}},
    "qwen": lambda _: {
        "tokenizer_config.json": {"tokenizer_class": "Qwen2Tokenizer", "add_bos_token": True}
    },
    "neox": lambda _: {"tokenizer_config.json": {"tokenizer_class": "GPTNeoXTokenizer"}},
    "codegen": lambda _: {"tokenizer_config.json": {"tokenizer_class": "CodeGenTokenizer"}},
}


@pytest.mark.parametrize("name", OLDER)
def test_the_older_files(name):
    model = small(True, ["<|endoftext|>", "<|padding|>"])
    Path("t").mkdir()
    model.model.save("t")
    side = OLDER[name](model.get_vocab_size())
    config = {"tokenizer_class": "GPT2Tokenizer"} | side["tokenizer_config.json"]
    for file, content in (side | {"tokenizer_config.json": config}).items():
        write(f"t/{file}", content)
    reference = hf.AutoTokenizer.from_pretrained("t").backend_tokenizer
    assert_agrees("t", reference, "a" + hard_text(reference, 4, 6000))
