"""What our own backends cannot load goes to transformers by its name alone."""

import json
import sys
from pathlib import Path

import peft
import pytest
import sentencepiece
import torch
import transformers
from peers import tiny_families
from peers.any_model import PROMPTS, Run
from peers.tiny_families import save, tiny_model
from safetensors.torch import load_file, save_file
from support import ROOT, call, write
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

import decodelab as dl

SHORT = {"max_new_tokens": 8, "min_new_tokens": 8, "samples": 3}
LINES = (ROOT / "configs/prompts/headline.txt").read_text().splitlines()


def edit_config(folder, **changes):
    write(folder / "config.json", json.loads((folder / "config.json").read_text()) | changes)


def test_a_sweep_mixes_our_own_backend_with_transformers(tmp_path, recwarn):
    names = [save(tiny_model(family), tmp_path / family) for family in ("mamba", "llama", "olmoe")]
    run = Run(model=names, **SHORT)
    assert run.invocation["backend"] == "transformers (sequences) and tuned and transformers (tree)"
    assert not [each for each in recwarn if each.category is dl.DecodelabWarning]


def test_a_run_resumes_on_either_backend(tmp_path):
    folder = save(tiny_model("llama"), tmp_path / "m")
    rows = Run(model=folder, **SHORT).rows_so_far()
    assert Run(model=folder, backend="transformers", **SHORT).rows_so_far() == rows


@pytest.mark.parametrize("family", ["mixtral", "lfm2", "bloom"])
def test_hidden_vectors_constraints_and_scoring_work_unchanged(tmp_path, family):
    model = tiny_model(family)
    folder = save(model, tmp_path / "m")
    sweep = [{"strategy": "contrastive"}, {"strategy": "smc", "constraint": "[a-f]+"}]
    run = Run(model=folder, sweep=sweep, record=["prompt_logprobs"], batch_rows=8, **SHORT)
    run.assert_logprobs_of(model)
    first = json.loads(Path("out/prompts.jsonl").read_text().splitlines()[0])
    expected = tiny_families.logprobs(model, first["tokens"][:1], first["tokens"][1:])
    assert first["token_model_logprobs"] == pytest.approx(expected, abs=1e-3)
    uncached = Run("uncached", model=folder, sweep=sweep, kv_cache=False, **SHORT)
    assert uncached.tokens == run.tokens


@pytest.mark.parametrize("tree", [True, False])
def test_contrastive_search_reads_the_hidden_vectors_that_our_own_backend_has(tmp_path, tree):
    model = tiny_model("llama")
    folder = save(model, tmp_path / "m")
    given = dl.model(model, transformers.GPT2Tokenizer.from_pretrained(folder), tree=tree)
    settings = {"strategy": "contrastive", "max_new_tokens": 20}
    assert Run("a", model=given, **settings).tokens == Run("b", model=folder, **settings).tokens


def test_pickled_weights_and_pythons_infinity_are_read(tmp_path):
    model = tiny_model("llama")
    folder = save(model, tmp_path / "m")
    edit_config(folder, limit=[0, float("inf")])
    Run("a", model=folder, **SHORT).assert_logprobs_of(model)
    edit_config(folder, limit=None)
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    Run("b", model=folder, **SHORT).assert_logprobs_of(model)


def test_quantised_weights_give_what_transformers_makes_of_them(tmp_path):
    folder = save(tiny_model("llama", head_dim=16, intermediate_size=64), tmp_path / "m")
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        tensors[name] = (tensors[name] * 64).to(torch.float8_e4m3fn)
        blocks = [size // 32 for size in tensors[name].shape]
        tensors[f"{name}_scale_inv"] = torch.full(blocks, 1 / 64)
    save_file(tensors, folder / "model.safetensors")
    edit_config(folder, quantization_config={"quant_method": "fp8", "weight_block_size": [32, 32]})
    expected = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    Run(model=folder, **SHORT).assert_logprobs_of(expected)


def test_narrower_numbers_and_all_gpus_can_be_asked_for(tmp_path):
    model = tiny_model("olmoe")
    folder = save(model, tmp_path / "m")
    Run("a", model=folder, kv_precision="float16", **SHORT).assert_logprobs_of(model, 0.02)
    dense = save(tiny_model("llama"), tmp_path / "dense")
    narrow = Run("b", model=dense, precision="bfloat16", backend="transformers", **SHORT)
    narrow.assert_logprobs_of(tiny_model("llama"), 0.25)
    if not torch.cuda.is_available():
        with pytest.warns(dl.DecodelabWarning, match="found no GPU"):
            run = Run("c", model=dense, device="auto", **SHORT)
        assert run.invocation["backend"] == "transformers (tree)"


def unigram(folder):
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    trainer = trainers.UnigramTrainer(
        vocab_size=260, special_tokens=["<u>", "<s>"], unk_token="<u>"
    )
    tokenizer.train_from_iterator(LINES, trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="<u>")
    wrapped.save_pretrained(folder)


def sentence_pieces(folder):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES),
        model_prefix=str(folder / "tokenizer"),
        model_type="bpe",
        vocab_size=400,
        byte_fallback=True,
        minloglevel=2,
    )
    write(folder / "tokenizer_config.json", {"tokenizer_class": "LlamaTokenizer"})


def single_bytes(folder):
    transformers.ByT5Tokenizer().save_pretrained(folder)


@pytest.mark.parametrize("write_tokenizer", [unigram, sentence_pieces, single_bytes])
def test_another_kind_of_tokenizer_gives_its_tokens_and_their_bytes(tmp_path, write_tokenizer):
    folder = tmp_path / "m"
    tiny_model("llama", vocab_size=400).save_pretrained(folder)
    write_tokenizer(folder)
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    ours = dl.LanguageModel(folder)
    text = LINES[0] if write_tokenizer is unigram else "naïve 日本 and\nmore"
    tokens = ours.tokenize(text)
    assert tokens == [token for token in theirs.encode(text) if token != theirs.eos_token_id]
    assert ours.detokenize(tokens).endswith(text)
    for continuation in ("ing the", " the"):
        assert ours.score("the", [continuation])[0].text == continuation
    [sample] = ours.generate("the", constraint=" the [a-e]{3}", samples=1)
    assert sample.text[:5] == " the " and len(sample.text) == 8


def test_what_would_give_another_model_is_refused(tmp_path):
    folder = save(tiny_model("olmoe"), tmp_path / "m")
    weights = load_file(folder / "model.safetensors")
    spare = {"model.layers.0.self_attn.q_proj.lora_A.weight": torch.ones(2)}
    lacking = {name: each for name, each in weights.items() if name != "model.norm.weight"}
    for tensors, message in [
        (lacking, "has no tensor model.norm.weight"),
        (weights | spare, "has no place for the tensor"),
        (weights | {"model.norm.weight": torch.ones(3)}, "the shape of model.norm.weight"),
        (weights | {"model.norm.weight": torch.full([32], torch.nan)}, "NaN or infinite"),
    ]:
        save_file(tensors, folder / "model.safetensors")
        with pytest.raises(dl.UserError, match=message):
            Run(model=folder)


def test_what_is_no_causal_language_model_is_refused(tmp_path):
    sizes = {"vocab_size": 272, "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = transformers.BertConfig(**sizes, intermediate_size=16, initializer_range=0.5)
    folder = save(transformers.BertForMaskedLM(config), tmp_path / "m")
    with pytest.raises(dl.UserError, match="depend on later tokens"):
        Run(model=folder)
    write(folder / "config.json", {"model_type": "t5"})
    with pytest.raises(dl.UserError, match="an encoder and a decoder"):
        Run(model=folder)


def test_code_in_a_checkpoint_is_never_run(tmp_path):
    folder = save(tiny_model("olmoe"), tmp_path / "m")
    write(folder / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_config(folder, auto_map=classes)
    Run(model=folder, **SHORT)
    edit_config(folder, model_type="own")
    with pytest.raises(dl.UserError, match="trust_remote_code=True"):
        Run(model=folder)
    assert not (tmp_path / "ran").exists()


def test_weights_past_the_limit_are_refused_before_they_are_fetched(tmp_path):
    folder = save(tiny_model("olmoe"), tmp_path / "m")
    (folder / "model.safetensors").unlink()
    edit_config(folder, hidden_size=4096, intermediate_size=65536)
    with pytest.raises(dl.UserError, match=r"needs over 4\d.*G to load .* precision=bfloat16"):
        Run(model=folder, memory="4G")


def test_a_family_comes_from_the_hub_and_then_from_its_cache(tmp_path, serve, monkeypatch):
    model = tiny_model("olmoe")
    hub = serve(save(model, tmp_path / "m"))
    for name, value in hub.env.items():
        monkeypatch.setenv(name, value)
    Run("a", model="lab/tiny", **SHORT).assert_logprobs_of(model)
    asked = len(hub.requests)
    Run("b", model="lab/tiny", **SHORT).assert_logprobs_of(model)
    assert len(hub.requests) == asked


def test_an_adapter_comes_from_the_hub(tmp_path, serve, monkeypatch):
    base = transformers.AutoModelForCausalLM.from_pretrained(
        save(tiny_model("llama"), tmp_path / "m")
    )
    adapted = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False)).eval()
    adapted.save_pretrained("adapter")
    for name, value in serve(tmp_path / "adapter").env.items():
        monkeypatch.setenv(name, value)
    Run(model="lab/tiny", **SHORT).assert_logprobs_of(adapted)


def test_an_adapter_of_a_model_with_images_finds_its_base_beside_it(tmp_path, monkeypatch):
    text = tiny_families.COMMON | tiny_families.FAMILIES["qwen3_5_text"]
    vision = {
        "depth": 1,
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_heads": 2,
        "out_hidden_size": 32,
    }
    config = transformers.AutoConfig.for_model("qwen3_5", text_config=text, vision_config=vision)
    with_images = transformers.AutoModelForImageTextToText
    torch.manual_seed(0)
    save(tiny_families.with_large_weights(with_images.from_config(config)), Path("base"))
    base = with_images.from_pretrained("base")
    Run("a", model="base", **SHORT).assert_logprobs_of(base)
    lora = peft.LoraConfig(target_modules=["gate_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(base, lora).eval()
    adapted.save_pretrained("adapter")
    monkeypatch.chdir("a")
    Run(model=tmp_path / "adapter", offline=True, **SHORT).assert_logprobs_of(adapted)


def test_a_job_is_checked_without_loading_its_weights_and_its_shards_run(tmp_path):
    model = tiny_model("olmoe")
    write("e.yaml", {"model": str(save(model, tmp_path / "m")), "prompts": PROMPTS} | SHORT)
    for shard in ("0/2", "1/2"):
        dl.run("e.yaml", out="out", shard=shard)
    merged = Run(model=tmp_path / "m", **SHORT)
    merged.assert_logprobs_of(model)
    assert merged.invocation["work"]["model_rows"] == 0

    write("m/model.safetensors", "not loaded")
    submit = "-m", "decodelab", "submit", "e.yaml", "--shards=2", "--dry-run", "--device=auto"
    script = call(*submit, "--", "--gpus=2", program=sys.executable).out
    assert "--device=auto --shard" in script


def test_configurations_that_were_saved_with_a_byte_order_mark_are_read(tmp_path):
    folder = save(tiny_model("olmoe"), tmp_path / "base")
    lora = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    base = transformers.AutoModelForCausalLM.from_pretrained(folder)
    adapted = peft.get_peft_model(base, lora).eval()
    adapted.save_pretrained("adapter")
    for path in tmp_path.glob("*/*config.json"):
        path.write_text(path.read_text(), "utf-8-sig")
    Run(model="adapter", **SHORT).assert_logprobs_of(adapted)


def test_a_patch_that_the_stored_sets_would_not_count_is_refused(tmp_path, monkeypatch):
    folder = save(tiny_model("olmoe"), tmp_path / "m")
    Run(model=folder, **SHORT)
    monkeypatch.setattr("transformers.models.olmoe.modeling_olmoe.rotate_half", lambda x: x)
    with pytest.raises(dl.UserError, match="rotate_half has been replaced; load it yourself"):
        Run(model=folder, **SHORT)
