"""What the tests of the transformers backend share."""

import json
from pathlib import Path

import pytest
from peers import tiny_families

import decodelab as dl

PROMPTS = ["A quick brown fox jumps over", "A quick brown dog", "A", "so"]


class Run:
    """One call of dl.run, read from its files."""

    def __init__(self, out="out", **settings):
        dl.run(out=out, report=False, quiet=True, **{"prompts": PROMPTS} | settings)
        self.manifest = json.loads(Path(out, "manifest.json").read_text())
        self.invocation = self.manifest["invocations"][-1]
        self.ways = [each["runs"] for each in self.invocation.get("ways", [])]
        self.samples = read_lines(Path(out, "samples.jsonl"))
        self.tokens = [sample["tokens"] for sample in self.samples]
        self.prompts = {
            each["prompt_id"]: each["tokens"] for each in read_lines(Path(out, "prompts.jsonl"))
        }

    @staticmethod
    def rows_so_far(out="out"):
        path = Path(out, "manifest.json")
        invocations = json.loads(path.read_text())["invocations"] if path.exists() else []
        return sum(each["work"]["model_rows"] for each in invocations)

    def assert_logprobs_of(self, model, tolerance=1e-3):
        distinct = {(each["prompt_id"], *each["tokens"]): each for each in self.samples}
        assert distinct
        for sample in distinct.values():
            prompt = self.prompts[sample["prompt_id"]]
            expected = tiny_families.logprobs(model, prompt, sample["tokens"])
            assert sample["token_model_logprobs"] == pytest.approx(expected, abs=tolerance)


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
