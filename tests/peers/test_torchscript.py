"""TorchScript in both directions, with plain PyTorch on the other side."""

import math
import runpy
from collections import Counter

import pytest
import torch
from peers import oracle
from support import ROOT, Run, call, generate, refused, write
from torch import Tensor, nn

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
Decoder = runpy.run_path(str(ROOT / "docs/example/script_model.py"), run_name="example")["Decoder"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "gpt2.pt"
    call("export", path)
    yield path
    path.unlink()


@pytest.mark.parametrize("batch", [1, 3])
def test_the_export_matches_transformers(exported, batch):
    module = torch.jit.load(exported)
    ids = torch.randint(50257, (batch, 25), generator=torch.Generator().manual_seed(0))
    wanted = oracle.model()(ids).logits
    for past in (0, 1, 7, 20):
        cache = module(ids[:, :past])[1] if past else None
        for length in (1, 5):
            logits, present = module(ids[:, past : past + length], cache)
            assert (logits - wanted[:, past : past + length]).abs().max() < 1e-3
            assert present[11][1].shape == (batch, 12, past + length, 64)
    scores = wanted.log_softmax(-1)[:, :-1].gather(2, ids[:, 1:, None])[..., 0]
    assert (module.log_probs(ids) - scores).abs().max() < 1e-3
    assert module.log_probs(ids[:, :1]).shape == (batch, 0)


def test_the_export_decodes_like_the_checkpoint(exported):
    def tokens(*arguments):
        return [
            s["tokens"]
            for s in generate(
                "Once upon a time", "strategy=greedy,beam", "max_new_tokens=12", *arguments
            )
        ]

    assert tokens(f"model={exported}") == tokens()


class Wrapper(nn.Module):
    def __init__(self):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.inner = Decoder(260)


class Tuples(Wrapper):
    def forward(
        self, input_ids: Tensor, past_key_values: tuple[tuple[Tensor, Tensor]] | None = None
    ):
        past: list[tuple[Tensor, Tensor]] | None = None
        if past_key_values is not None:
            past = [past_key_values[0]]
        logits, present, extras = self.inner(input_ids, past)
        return logits, (present[0],), extras


class Uncached(Wrapper):
    def forward(self, input_ids: Tensor):
        logits, _, extras = self.inner(input_ids)
        return logits, extras


class ProjectsBatches(Wrapper):
    """Its logits stand for its hidden vectors. Its projection takes only three dimensions."""

    @torch.jit.export
    def forward_hidden(
        self, input_ids: Tensor, past_key_values: list[tuple[Tensor, Tensor]] | None = None
    ):
        return self.inner(input_ids, past_key_values)

    @torch.jit.export
    def project_hidden(self, hidden: Tensor):
        return torch.einsum("btc,vc->btv", hidden, torch.eye(260))

    def forward(
        self, input_ids: Tensor, past_key_values: list[tuple[Tensor, Tensor]] | None = None
    ):
        return self.inner(input_ids, past_key_values)


class NeedsMask(Wrapper):
    def forward(self, input_ids: Tensor, mask: Tensor):
        return self.inner(input_ids)[0] + mask


class LastOnly(Wrapper):
    def forward(self, input_ids: Tensor):
        return self.inner(input_ids)[0][:, -1]


class ForgetsThePast(Wrapper):
    def forward(
        self, input_ids: Tensor, past_key_values: list[tuple[Tensor, Tensor]] | None = None
    ):
        return self.inner(input_ids)[0], self.inner(input_ids, past_key_values)[1]


@pytest.mark.parametrize(
    "module", [Wrapper().inner, Tuples(), Uncached()], ids=["lists", "tuples", "no cache"]
)
def test_another_architecture_is_sampled_exactly_with_its_value_head(tiny, module):
    torch.jit.script(module).save("m.pt")
    settings = {
        "strategy": "stochastic_beam",
        "top_k": 2,
        "max_new_tokens": 3,
        "repeats": 2000,
        "record": "value",
    }
    file = write("e.yaml", {"model": "m.pt", "tokenizer": str(tiny), "prompts": ["ab"]} | settings)
    samples, plain = Run(file).samples, Wrapper().inner
    firsts = Counter(tuple(s["tokens"]) for s in samples if s["index"] == 0)
    assert len(firsts) == 8
    for tokens, sample in {tuple(s["tokens"]): s for s in samples}.items():
        logits, _, extras = plain(torch.tensor([[97, 98, *tokens[:-1]]]))
        rows = logits[0, 1:]
        chosen = rows[range(3), tokens]
        assert sample["token_model_logprobs"] == pytest.approx(
            (chosen - rows.logsumexp(-1)).tolist(), abs=1e-4
        )
        assert sample["token_value"] == pytest.approx(extras["value"][0, 1:].tolist(), abs=1e-4)
        p = (chosen - rows.topk(2).values.logsumexp(-1)).sum().exp().item()
        assert abs(firsts[tokens] - 2000 * p) < 5 * math.sqrt(
            2000 * p * (1 - p)
        )  # False alarms: 5e-6.
    refused("run", file, "strategy=contrastive", saying="hidden states")


def test_hidden_vectors_are_projected_in_the_shape_that_the_manual_gives(tiny):
    def tokens(module):
        torch.jit.script(module).save("m.pt")
        return [s["tokens"] for s in generate("ab", "model=m.pt", f"tokenizer={tiny}")]

    assert tokens(ProjectsBatches()) == tokens(Wrapper().inner)


@pytest.mark.parametrize(
    ("module", "saying"),
    [(NeedsMask(), "'mask'"), (LastOnly(), "[2, 260]"), (ForgetsThePast(), "with a cache differ")],
)
def test_a_breach_of_the_contract_is_refused(tiny, module, saying):
    torch.jit.script(module).save("m.pt")
    refused(
        "generate", "a", "model=m.pt", f"tokenizer={tiny}", saying=[saying, "It has:", "It needs:"]
    )
    refused("generate", "a", "model=m.pt", saying="tokenizer=")
