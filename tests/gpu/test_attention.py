"""The operator for attention and its kernels, with pip's torch. check.py runs these."""

import contextlib
import json
from pathlib import Path

import families
import pytest
import stand_ins
import torch
from runs import DEVICE, errors_against_tuned, run
from torch.utils._python_dispatch import TorchDispatchMode

import decodelab as dl

# Runs both long and short: a prompt, two branches of it, and a row inside it.
PATHS = [[0, 100, 300, 340], [0, 100, 150, 153, 200, 201], [0, 60]]
WIDE = families.LONG_TREES | {"prompts": ["a"], "sweep": {"strategy": ["ancestral", "beam"]}}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def operators(tmp_path_factory):
    """They exist once the portable backend has been opened."""
    model = families.write_family(tmp_path_factory.mktemp("model"), "llama")
    dl.LanguageModel(str(model), backend="portable")
    return torch.ops.decodelab


def random_inputs(dtype, device):
    """Queries, keys and values with heads of 24, and a pool that pads those to 32."""
    generator = torch.Generator().manual_seed(0)
    shapes = (3, 8, 24), (3, 2, 24), (3, 2, 24), (400, 2, 2, 32)
    *rows, pool = (torch.randn(shape, generator=generator).to(dtype) for shape in shapes)
    pool[..., 24:] = 0
    return [tensor.to(device) for tensor in (*rows, pool)]


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("window", [0, 50])
def test_python_can_call_the_operator(operators, in_place, window):
    queries, keys, values, pool = random_inputs(torch.float32, DEVICE)
    plan = operators.plan_tree_attention(PATHS, window, 8, pool, in_place)
    out = operators.tree_attention(queries, keys, values, pool, plan, 0.3)
    for row, path in enumerate(PATHS):
        places = [p for i in range(0, len(path), 2) for p in range(path[i], path[i + 1])]
        seen = pool[places[-window:], :, :, :24].repeat_interleave(4, 1).double()
        assert torch.equal(pool[places[-1], :, :, :24], torch.stack([keys[row], values[row]], 1))
        weights = (0.3 * (seen[:, :, 0] * queries[row]).sum(2)).softmax(0)
        expected = (weights[..., None] * seen[:, :, 1]).sum(0)
        assert (out[row] - expected).abs().max() < 1e-5


@pytest.mark.parametrize("method", ["in place", "reference", "a GPU's"])
def test_the_operator_takes_sinks_caps_and_smaller_values(operators, method):
    on_stand_ins = method == "a GPU's"
    queries, keys, values, pool = random_inputs(torch.float32, "cpu" if on_stand_ins else DEVICE)
    sinks = torch.linspace(-2, 7, 8, device=pool.device)
    cap = 2.0 if method == "reference" else 0.0
    with stand_ins.registered("cpu") if on_stand_ins else contextlib.nullcontext():
        plan = operators.plan_tree_attention(PATHS, 0, 8, pool, method != "reference")
        out = operators.tree_attention(queries, keys, values[..., :10], pool, plan, 0.3, cap, sinks)
    for row, path in enumerate(PATHS):
        places = [p for i in range(0, len(path), 2) for p in range(path[i], path[i + 1])]
        seen = pool[places].repeat_interleave(4, 1).double()
        scores = 0.3 * (seen[:, :, 0, :24] * queries[row]).sum(2)
        scores = cap * (scores / cap).tanh() if cap else scores
        weights = torch.cat([scores, sinks[None]]).softmax(0)[:-1]
        assert (out[row] - (weights[..., None] * seen[:, :, 1, :10]).sum(0)).abs().max() < 1e-5


def test_the_operator_refuses_what_does_not_fit_its_plan(operators):
    queries, keys, values, pool = random_inputs(torch.float32, DEVICE)
    plan = operators.plan_tree_attention(PATHS, 0, 8, pool, True)
    for arguments, saying in [
        ((queries, keys, values, pool[:339]), "lacks some of the paths' places"),
        ((queries, keys, values, pool.half()), "another kind of pool"),
        ((queries, keys, values, pool[::2]), "must be contiguous"),
        ((queries[:2], keys, values, pool), "as planned"),
    ]:
        with pytest.raises(RuntimeError, match=saying):
            operators.tree_attention(*arguments, plan, 1.0)
    for paths, saying in [([], "needs a row"), ([[3]], "pairs"), ([[5, 5]], "not a run")]:
        with pytest.raises(RuntimeError, match=saying):
            operators.plan_tree_attention(paths, 0, 8, pool, True)


@pytest.mark.parametrize(
    ("dtype", "kernel"),
    [(torch.bfloat16, "_flash_attention_forward"), (torch.float32, "_efficient_attention_forward")],
)
def test_a_gpus_kernels_have_the_shapes_that_torch_declares(operators, dtype, kernel):
    """The stand-ins below are only as good as their likeness to the real kernels."""
    compared = []

    class Compare(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            results = operator(*arguments, **(options or {}))
            if operator.overloadpacket.__name__ == kernel:
                on_meta = torch.utils._pytree.tree_map_only(
                    torch.Tensor, lambda tensor: tensor.to("meta"), (arguments, options)
                )
                declared = operator(*on_meta[0], **on_meta[1])
                for ours, theirs in zip(results[:2], declared[:2], strict=True):
                    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
                compared.append(operator)
            return results

    *rows, pool = random_inputs(dtype, "cpu")
    with stand_ins.registered("cpu"), Compare():
        plan = operators.plan_tree_attention(PATHS, 0, 8, pool, True)
        operators.tree_attention(*rows, pool, plan, 1.0)
    assert len(compared) == 2  # For the runs in place, and for the gathered ones.


def errors_on_long_trees(family, **settings):
    """Against the tuned backend in float32. Without a GPU, a GPU's code runs on the stand-ins."""
    model = families.write_long_family("m", family)
    if DEVICE == "cpu":
        with stand_ins.registered("cpu") as calls:
            samples = run(families.LONG_TREES, model, limit=1, threads=1, **settings)
        assert calls.total() >= families.LAYERS * 90
    else:
        samples = run(families.LONG_TREES, model, **settings)
    assert "reference" not in Path("out/findings.txt").read_text()
    return errors_against_tuned(samples, model)


@pytest.mark.parametrize("family", families.FAMILIES)
def test_a_gpus_code_agrees_with_the_tuned_backend_on_long_trees(family):
    assert errors_on_long_trees(family).max() < 1e-3


@pytest.mark.parametrize(
    ("types", "most"), [({"precision": "bfloat16"}, 0.05), ({"kv_precision": "float16"}, 5e-3)]
)
def test_flash_attention_with_shared_heads_is_near_float32(types, most):
    assert most / 100 < errors_on_long_trees("gemma3_text", **types).mean() < most


@pytest.mark.skipif(DEVICE == "cpu", reason="it takes 9 GB of a GPU")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_places_beyond_what_32_bits_can_address(operators, dtype):
    *rows, small = random_inputs(dtype, DEVICE)
    first = 2**31 // small[0].numel()
    large = small.new_empty((first + len(small), *small.shape[1:]))
    large[first:] = small
    far = [[first + place for place in path] for path in PATHS]
    results = [
        operators.tree_attention(
            *rows, pool, operators.plan_tree_attention(paths, 0, 8, pool, True), 0.3
        )
        for pool, paths in [(small, PATHS), (large, far)]
    ]
    torch.testing.assert_close(*results)


def test_bfloat16_calls_a_gpus_operators_as_their_schemas_say():
    model = families.write_long_family("m", "mistral")
    with stand_ins.registered("cpu") as calls:
        samples = run(WIDE, model, device="cpu", precision="bfloat16", max_new_tokens=40, threads=1)
    assert set(calls) == {"_flash_attention_forward", "mm.dtype_out", "addmm.dtype_out"}
    assert len(samples) == 10
    assert "reference" not in Path("out/findings.txt").read_text()


def test_a_wrong_kernel_is_caught_and_the_results_are_still_right():
    def forgets_a_key(*arguments, seqlen_k, **options):
        shorter = seqlen_k - (seqlen_k > 40).int()
        return stand_ins.memory_efficient(*arguments, seqlen_k=shorter, **options)

    model = families.write_long_family("m", "gemma3_text")
    with (
        stand_ins.registered(DEVICE, _efficient_attention_forward=forgets_a_key),
        pytest.warns(match="fused kernel for attention"),
    ):
        samples = run(WIDE, model)
    assert errors_against_tuned(samples, model).max() < 1e-3
    [origin] = json.loads(Path("out/manifest.json").read_text())["files"]["origins"]
    assert "with the reference for attention" in origin

    # The store remembers it, so another analysis says so too.
    Path("out/findings.txt").unlink()
    with pytest.warns(match="failed its check"):
        dl.analyze("out", report=False)
    assert "failed its check" in Path("out/findings.txt").read_text()


@pytest.mark.parametrize("choice", ["high", "medium"])
def test_products_are_whole_float32_and_torchs_own_setting_is_put_back(choice):
    backends = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    seen = set()

    def noting(*arguments, **options):
        seen.update(backend.fp32_precision for backend in backends)
        seen.add(torch.backends.cuda.matmul.allow_tf32)  # The older setting must agree.
        return stand_ins.memory_efficient(*arguments, **options)

    model = families.write_family("m", "llama")
    torch.set_float32_matmul_precision(choice)
    try:
        before = [backend.fp32_precision for backend in backends]
        with stand_ins.registered(DEVICE, _efficient_attention_forward=noting):
            run({"prompts": ["a"], "max_new_tokens": 2}, model)
        assert [backend.fp32_precision for backend in backends] == before
        assert torch.get_float32_matmul_precision() == choice
    finally:
        torch.set_float32_matmul_precision("highest")
    assert "tf32" in before and seen == {"ieee", False}
