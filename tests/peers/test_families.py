"""Awkward random checkpoints of every family, against transformers in float32."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import families
import pytest
import torch
from families import CASES, FAMILIES, NEW_TOKENS, PROMPT, VARIANTS, family_of
from peers import oracle
from support import Run, call, generate, write
from transformers import AutoModelForCausalLM, Gemma3Config, Gemma3ForConditionalGeneration

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
IDS = list(PROMPT.encode())
TOLERANCE = 5e-5  # The two forms of GELU differ by only 4e-4 here.
TYPES = [torch.float32, torch.bfloat16, torch.float16]


def save_again(source, folder, dtype):
    """As transformers writes it today: in shards, and with `rope_parameters`."""
    model = AutoModelForCausalLM.from_pretrained(source, dtype=dtype)
    model.save_pretrained(folder, max_shard_size="60KB")
    assert len(list(folder.glob("*.safetensors"))) > 2
    config = json.loads((folder / "config.json").read_text())
    assert ("rope_parameters" in config) == (config["model_type"] != "gpt2")
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(source / name, folder)
    return folder


# Each family is saved in the two types that it was not written in, so it is run in all three.
RESAVED = {
    f"{family}/{str(dtype).removeprefix('torch.')}": (family, dtype)
    for i, family in enumerate(FAMILIES)
    for dtype in TYPES
    if dtype != TYPES[i % 3]
}
RESAVED |= {
    f"{case}/float32": (case, torch.float32)
    for case, changes in VARIANTS.items()
    if isinstance(changes.get("rope_scaling"), dict)
}
CHECKPOINTS = [*CASES, *RESAVED]
EXPORTED = [*FAMILIES, "gpt2-aliases", "phi3-longrope/float32"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    folders = families.write_cases(root / "written")
    for name, (case, dtype) in RESAVED.items():
        folders[name] = save_again(folders[case], root / "resaved" / name, dtype)
    return folders


@pytest.fixture(scope="module")
def exports(folders):
    def export(name):
        path = folders[name] / "exported.pt"
        call("export", path, f"model={folders[name]}")
        return path

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(EXPORTED, pool.map(export, EXPORTED), strict=True))


@pytest.fixture(scope="module")
def samples(folders, exports, tmp_path_factory):
    """By checkpoint and form. One run serves all the models, since LibTorch is slow to open."""
    samples = {}
    forms = {"tuned": folders, "portable": folders, "exported": exports}
    for form, models in forms.items():
        scratch = tmp_path_factory.mktemp(form)
        sweep = {"model": list(map(str, models.values())), "strategy": ["greedy", "beam"]}
        experiment = {"prompts": [PROMPT], "max_new_tokens": NEW_TOKENS, "beam_width": 3}
        file = write(scratch / "e.yaml", experiment | {"sweep": sweep})
        backend = "tuned" if form == "tuned" else "portable"
        run = Run(file, f"--backend={backend}", "--threads=1", out=scratch / "out")
        assert "warning" not in run.done.err
        for name, model in models.items():
            samples[name, form] = [s for s in run.samples if s["model"] == str(model)]
    return samples


def assert_matches(runs, folder, **beam_options):
    """Each of `runs` has the greedy sample, and then three beams."""
    rows = oracle.search(IDS, name=folder, max_new_tokens=NEW_TOKENS)
    rows += oracle.search(IDS, 3, name=folder, max_new_tokens=NEW_TOKENS, **beam_options)
    logprobs = [pytest.approx(oracle.logprobs(IDS, row, folder), abs=TOLERANCE) for row in rows]
    for samples in runs:
        assert [sample["tokens"] for sample in samples] == rows
        assert [sample["token_model_logprobs"] for sample in samples] == logprobs


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_both_backends_and_the_export_match_transformers(folders, samples, name):
    forms = ["tuned", "portable", "exported"] if name in EXPORTED else ["tuned", "portable"]
    assert_matches([samples[name, form] for form in forms], folders[name])


@pytest.mark.parametrize("case", VARIANTS)
def test_a_variant_that_was_ignored_would_be_noticed(folders, case):
    logprobs = [
        torch.tensor(oracle.logprobs(IDS[:1], IDS[1:], folders[name]))
        for name in (case, family_of(case))
    ]
    assert (logprobs[0] - logprobs[1]).abs().max() > 5 * TOLERANCE


@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_runs_in_plain_pytorch(folders, exports, family):
    module = torch.jit.load(exports[family])
    ids = torch.tensor([IDS, IDS[::-1]])
    wanted = oracle.model(folders[family])(ids).logits
    first, cache = module(ids[:, :20])
    rest, _ = module(ids[:, 20:], cache)
    assert (torch.cat([first, rest], 1) - wanted).abs().max() < TOLERANCE
    stored = TYPES[list(FAMILIES).index(family) % 3]
    assert module.up_weight.dtype == module.embedding_weight.dtype == stored


def test_the_text_model_of_a_gemma_that_takes_images(folders, tmp_path):
    source = folders["gemma3_text"]
    text_model = oracle.model(source)
    vision = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 8,
        "patch_size": 4,
    }
    config = Gemma3Config(
        text_config=text_model.config.to_dict(), vision_config=vision, mm_tokens_per_image=4
    )
    model = Gemma3ForConditionalGeneration(config)
    model.model.language_model.load_state_dict(text_model.model.state_dict())
    model.save_pretrained("m")
    settings = "strategy=greedy,beam", "beam_width=3", f"max_new_tokens={NEW_TOKENS}"
    assert_matches([generate(PROMPT, "model=m", f"tokenizer={source}", *settings)], source)


@pytest.mark.parametrize("ends", [1, 3, 90])
def test_searches_stop_at_the_end_tokens_of_generation_config(folders, tmp_path, ends):
    folder = tmp_path / "m"
    shutil.copytree(folders["llama"], folder)
    likeliest = oracle.model(folders["llama"])(torch.tensor([IDS])).logits[0, -1].argsort()
    write(folder / "generation_config.json", {"eos_token_id": likeliest[-ends:].tolist()})
    settings = "strategy=greedy,beam", "beam_width=3", f"max_new_tokens={NEW_TOKENS}"
    # The penalty favours long beams, so they must go on even when the likeliest tokens all end.
    samples = generate(PROMPT, f"model={folder}", *settings, "length_penalty=2")
    assert samples[0]["finish"] == "eos"
    assert_matches([samples], folder, length_penalty=2.0)
