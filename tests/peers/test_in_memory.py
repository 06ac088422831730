"""dl.model on tiny models: hooks, adapters, resuming, and leaving the model as it was."""

import copy
import functools
import os
import signal
from pathlib import Path

import peft
import pytest
import torch
from accelerate.hooks import ModelHook, add_hook_to_module
from peers.any_model import PROMPTS, Run
from peers.tiny_families import save, tiny_model
from safetensors.torch import load_file, save_file
from support import write_tiny_model
from transformers import (
    AttentionInterface,
    AutoTokenizer,
    LlamaForCausalLM,
    LlamaModel,
    RobertaConfig,
    RobertaForCausalLM,
)
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.models.llama import modeling_llama

import decodelab as dl

SHORT = {"max_new_tokens": 8, "min_new_tokens": 8, "samples": 3}
TREE = "in transformers, on the tree"


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return AutoTokenizer.from_pretrained(write_tiny_model(tmp_path_factory.mktemp("t") / "t"))


class Steering:
    """Adds a vector to the last position of each pass, or to all."""

    def __init__(self, model, everywhere=False):
        self.strength = 3.0
        self.vector = torch.linspace(-1, 1, model.config.hidden_size)
        self.positions = slice(None) if everywhere else slice(-1, None)
        self.handle = model.model.layers[1].register_forward_hook(self.hook)

    def hook(self, _layer, _inputs, output):
        output[:, self.positions] += self.strength * self.vector


def with_lora(model):
    config = peft.LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    return peft.get_peft_model(model, config)


def logprobs_as_generate(model, prompt, tokens):
    forced = iter(tokens)
    out = model.generate(
        torch.tensor([prompt]),
        max_new_tokens=len(tokens),
        prefix_allowed_tokens_fn=lambda _row, _ids: [next(forced)],
        output_logits=True,
        return_dict_in_generate=True,
    )
    return [row[0].log_softmax(-1)[t].item() for row, t in zip(out.logits, tokens, strict=True)]


def state_of(model):
    """All that a pass of ours could have changed."""
    layers = [
        (sorted(vars(layer)), layer.training, type(layer), dict(layer._forward_hooks))
        for layer in model.modules()
    ]
    weights = [(each.requires_grad, each.sum().item()) for each in model.parameters()]
    settings = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()
    return layers, weights, copy.deepcopy(vars(model.config)), settings


def test_models_in_memory_are_swept_under_their_names(tokenizer):
    models = {"first": tiny_model("mixtral"), "second": tiny_model("lfm2")}
    given = [dl.model(model, tokenizer, name=name) for name, model in models.items()]
    assert "second runs in transformers, by sequences" in str(dl.plan(model=given, prompts=PROMPTS))
    run = Run(model=given, **SHORT)
    assert [each["model"] for each in run.invocation["ways"]] == list(models)
    for name, model in models.items():
        own = copy.copy(run)
        own.samples = [sample for sample in run.samples if sample["model"] == name]
        own.assert_logprobs_of(model)


@pytest.mark.parametrize("family", ["llama", "qwen3_5_text"])
def test_a_hook_on_the_last_position_acts_as_in_generate_under_every_strategy(tokenizer, family):
    model = tiny_model(family)
    Steering(model)
    searches = {
        "strategy": "astar",
        "top_k": 2,
        "power": 2,
        "max_new_tokens": 5,
        "min_new_tokens": 5,
    }
    sweep = [{"strategy": ["ancestral", "stochastic_beam", "beam"]}, searches]
    run = Run(model=dl.model(model, tokenizer), sweep=sweep, beam_width=3, batch_rows=8, **SHORT)
    assert run.ways == ["in transformers, by sequences, since it has a hook on model.layers.1"]
    for sample in run.samples:
        expected = logprobs_as_generate(model, run.prompts[sample["prompt_id"]], sample["tokens"])
        assert sample["token_model_logprobs"] == pytest.approx(expected, abs=1e-3)


def test_a_hook_goes_on_the_tree_only_if_asked_and_right(tokenizer):
    model = tiny_model("llama")
    steering = Steering(model, everywhere=True)
    run = Run(model=dl.model(model, tokenizer, tree=True), **SHORT)
    assert run.ways == [TREE]
    run.assert_logprobs_of(model)
    steering.positions = slice(-1, None)
    with pytest.raises(dl.UserError, match="cannot run on the tree, since the tree gave other"):
        Run(model=dl.model(model, tokenizer, tree=True), **SHORT)


def test_the_check_finds_a_layer_that_mixes_neighbours_without_a_cache(tokenizer, monkeypatch):
    """It passes for transformers' own code, so only trying can show it."""
    model = tiny_model("llama")
    mlp = model.model.layers[0].mlp

    def shifted(x, inner=mlp.forward):
        return inner(x + 0.05 * torch.nn.functional.pad(x, (0, 0, 1, -1)))

    monkeypatch.setattr(mlp, "forward", shifted)
    monkeypatch.setattr("decodelab._transformers.ways.find_own_code", lambda _module: "")
    with pytest.warns(dl.DecodelabWarning, match="from its first token at each step"):
        run = Run(model=dl.model(model, tokenizer), **SHORT)
    assert "the tree gave other logits" in run.ways[0]
    run.assert_logprobs_of(model)


def test_each_change_decodes_again_and_nothing_else_does(tokenizer):
    model = with_lora(tiny_model("llama"))
    layer = model.base_model.model.model.layers[0]
    given = dl.model(model, tokenizer)

    def decodes():
        before = Run.rows_so_far()
        return Run(model=given, **SHORT).rows_so_far() > before

    assert decodes()
    model.generate(torch.tensor([[1, 2]]), max_new_tokens=2, output_hidden_states=True)
    model.train()
    assert not decodes()
    with torch.no_grad():
        layer.mlp.up_proj.weight[0, 0] += 1e-3
        assert decodes()
        layer.self_attn.q_proj.lora_B["default"].weight[0, 0] += 1e-3
        assert decodes()
    layer.self_attn.q_proj.scaling["default"] *= 2
    assert decodes()
    with model.disable_adapter():
        assert decodes()
    assert not decodes()

    steering = Steering(model.base_model.model)
    assert decodes()
    steering.strength = 2.0
    assert decodes()
    steering.handle.remove()
    assert not decodes()
    Steering(model.base_model.model)
    assert not decodes()


@pytest.fixture
def hears_ctrl_c():
    """A job in the background starts with SIGINT ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("hears_ctrl_c")
@pytest.mark.parametrize("tree", [True, False])
@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, ZeroDivisionError])
def test_the_model_is_left_as_it_was(tokenizer, tree, ending):
    model = tiny_model("llama", attention_dropout=0.5).train()
    model.model.layers[0].eval()
    passes = []

    def hook(_layer, _inputs, _output):
        passes.append(model.training)
        if len(passes) == 60 and ending is KeyboardInterrupt:
            os.kill(os.getpid(), signal.SIGINT)
        if len(passes) == 60 and ending is ZeroDivisionError:
            raise ZeroDivisionError

    model.model.layers[2].register_forward_hook(hook)
    before = state_of(model)
    settings = {"model": dl.model(model, tokenizer, tree=tree), "threads": 1, "stop_at_eos": False}
    if ending:
        with pytest.raises(ending):
            Run(**settings, max_new_tokens=200, repeats=100)
    else:
        Run(**settings, max_new_tokens=4, strategy="contrastive")
    assert not any(passes)
    assert state_of(model) == before


def test_an_adapter_runs_from_its_folder_as_in_peft(tmp_path):
    base = save(tiny_model("llama"), tmp_path / "base")
    adapted = with_lora(LlamaForCausalLM.from_pretrained(base)).eval()
    adapted.save_pretrained("adapter")
    run = Run(model="adapter", **SHORT)
    assert run.ways == [TREE]
    run.assert_logprobs_of(adapted)

    for file in base.iterdir():  # With a whole model beside it, it is applied to that.
        Path("adapter", file.name).write_bytes(file.read_bytes())
    (base / "model.safetensors").unlink()
    Run("beside", model="adapter", **SHORT).assert_logprobs_of(adapted)

    spare = {"base_model.model.model.layers.0.mlp.up_proj.lora_A.weight": torch.ones(8, 32)}
    save_file(
        load_file("adapter/adapter_model.safetensors") | spare, "adapter/adapter_model.safetensors"
    )
    with pytest.raises(dl.UserError, match="unexpected adapter keys"):
        Run(model="adapter")
    weights = load_file("adapter/model.safetensors")
    save_file(
        {k: v for k, v in weights.items() if k != "model.norm.weight"}, "adapter/model.safetensors"
    )
    with pytest.raises(dl.UserError, match=r"has no tensor model\.norm"):
        Run(model="adapter")


@pytest.mark.filterwarnings("ignore:Position ids")
def test_an_adapter_that_adds_a_prompt_runs_without_a_cache(tokenizer):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    model = peft.get_peft_model(tiny_model("llama"), config).eval()
    with pytest.warns(dl.DecodelabWarning, match="from its first token"):
        Run(model=dl.model(model, tokenizer), **SHORT).assert_logprobs_of(model)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_faint_hook_on_the_first_row_gets_each_sequence_alone(tokenizer, dtype):
    model = tiny_model("llama").to(dtype)

    def steer(_layer, _inputs, output):
        output[0] += 0.1 * torch.linspace(-1, 1, 32, dtype=dtype)

    model.model.layers[1].register_forward_hook(steer)
    with pytest.warns(dl.DecodelabWarning, match="one sequence at a time"):
        run = Run(model=dl.model(model, tokenizer), **SHORT)
    for sample in run.samples:
        expected = logprobs_as_generate(model, run.prompts[sample["prompt_id"]], sample["tokens"])
        assert sample["token_model_logprobs"] == pytest.approx(expected, abs=1e-3)


def test_a_variable_or_a_file_that_a_hook_reads_counts(tokenizer, monkeypatch):
    model = tiny_model("llama")
    model.model.norm.register_forward_hook(
        lambda _layer, _inputs, x: x * float(os.environ["GAIN"]) + float(Path("bias").read_text())
    )
    rows = [0]
    for gain, bias in [("1", "0"), ("2", "0"), ("2", "0.5"), ("2", "0.5")]:
        monkeypatch.setenv("GAIN", gain)
        Path("bias").write_text(bias)
        rows.append(Run(model=dl.model(model, tokenizer), **SHORT).rows_so_far())
    assert rows[0] < rows[1] < rows[2] < rows[3] == rows[4]


def test_an_adapter_with_added_tokens_runs_from_its_folder(tmp_path):
    model = LlamaForCausalLM.from_pretrained(save(tiny_model("llama"), tmp_path / "base"))
    model.resize_token_embeddings(280)
    adapted = with_lora(model).eval()
    adapted.save_pretrained("adapter")
    Run(model="adapter", **SHORT).assert_logprobs_of(adapted)


def as_registered_attention(model, scale, monkeypatch):
    def attend(layer, query, *arguments, **options):
        return sdpa_attention_forward(layer, scale * query, *arguments, **options)

    monkeypatch.setitem(AttentionInterface._global_mapping, "sdpa", attend)


def as_patch(model, scale, monkeypatch):
    rotate = modeling_llama.rotate_half
    monkeypatch.setattr(modeling_llama, "rotate_half", lambda x: scale * rotate(x))


def as_wrapper_under_accelerate(model, scale, _monkeypatch):
    mlp = model.model.layers[0].mlp
    inner = mlp.forward
    mlp.forward = functools.wraps(inner)(lambda x: scale * inner(x))
    add_hook_to_module(mlp, ModelHook())


def as_hook_of_accelerate(model, scale, _monkeypatch):
    class Scale(ModelHook):
        def post_forward(self, _layer, output):
            return scale * output

    add_hook_to_module(model.model.layers[0].mlp, Scale())


@pytest.mark.parametrize(
    "add", [as_registered_attention, as_patch, as_wrapper_under_accelerate, as_hook_of_accelerate]
)
def test_a_users_code_is_found_and_hashed_wherever_it_is(tokenizer, add):
    rows = [0]
    for scale in (2, 3, 3):
        with pytest.MonkeyPatch.context() as monkeypatch:
            model = tiny_model("llama")
            add(model, scale, monkeypatch)
            run = Run(model=dl.model(model, tokenizer), **SHORT)
            assert "by sequences" in run.ways[0]
            run.assert_logprobs_of(model)
            rows.append(run.rows_so_far())
    assert rows[0] < rows[1] < rows[2] == rows[3]


def test_a_model_that_counts_positions_from_another_number_keeps_its_own_count(tokenizer):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = RobertaConfig(vocab_size=272, is_decoder=True, initializer_range=0.3, **sizes)
    torch.manual_seed(0)
    model = RobertaForCausalLM(config).eval()
    Run(model=dl.model(model, tokenizer), **SHORT).assert_logprobs_of(model)


def test_long_rope_ends_the_context_and_resumes(tokenizer):
    factors = {"short_factor": [1.0] * 6, "long_factor": [4.0] * 6}
    rope = {
        "rope_type": "longrope",
        "original_max_position_embeddings": 64,
        "factor": 4.0,
    } | factors
    given = dl.model(tiny_model("llama", rope_parameters=rope | {"rope_theta": 1e4}), tokenizer)
    assert Run(model=given, **SHORT).rows_so_far() == Run(model=given, **SHORT).rows_so_far()
    with pytest.raises(dl.UserError, match="context of 64"):
        Run(model=given, max_new_tokens=50)


@pytest.mark.parametrize("family", ["llama", "qwen3_5_text"])
def test_a_model_in_bfloat16_runs_as_it_is(tokenizer, family):
    model = tiny_model(family).to(torch.bfloat16)
    run = Run(model=dl.model(model, tokenizer), **SHORT)
    way = "on the tree" if family == "llama" else "by sequences"
    assert run.ways[0].startswith(f"in transformers, in bfloat16, {way}")
    run.assert_logprobs_of(model, tolerance=0.25)


def test_a_language_model_follows_new_hooks_and_weights(tokenizer):
    model = tiny_model("llama")
    loaded = dl.LanguageModel(dl.model(model, tokenizer))
    for change in (lambda: None, lambda: Steering(model), lambda: model.lm_head.weight.data.neg_()):
        change()
        [sample] = loaded.generate("so", strategy="greedy", max_new_tokens=5)
        expected = logprobs_as_generate(model, loaded.tokenize("so"), sample.tokens)
        assert sample.token_model_logprobs == pytest.approx(expected, abs=1e-3)
        [scored] = loaded.score("so", ["me more"])
        expected = logprobs_as_generate(model, loaded.tokenize("so"), scored.tokens)
        assert scored.token_model_logprobs == pytest.approx(expected, abs=1e-3)


def test_what_cannot_be_run_is_refused(tokenizer):
    model = tiny_model("llama")
    given = dl.model(model, tokenizer)
    for settings, message in [
        ({"model": model}, r"as dl.model\(module, tokenizer\)"),
        ({"model": [given, dl.model(tiny_model("llama"), tokenizer)]}, "two models are named"),
        ({"model": [given, dl.model(model, tokenizer, "b")]}, "are one module.*deepcopy"),
        ({"model": given, "precision": "bfloat16"}, "computes in its own torch.float32"),
        ({"model": given, "backend": "tuned"}, "Leave out --backend tuned"),
        ({"model": given, "device": "cuda"}, "runs where it is"),
        ({"model": dl.model(LlamaModel(model.config), tokenizer)}, "gives no logits"),
        ({"model": "memory:gone"}, "no model named 'gone'"),
    ]:
        with pytest.raises(dl.UserError, match=message):
            Run(**settings)
    with pytest.raises(dl.UserError, match="a tokenizer of transformers, not str"):
        dl.model(model, "gpt2")
    model.model.norm.register_forward_hook(lambda _layer, _inputs, x: x + torch.randn_like(x))
    with pytest.raises(dl.UserError, match="draw no random numbers"):
        Run(model=given)
    with pytest.raises(dl.UserError, match="needs its cache, since it has a hook"):
        Run(model=given, kv_cache=False)
