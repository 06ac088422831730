"""What a run keeps when it is stopped, and what an analysis then makes of it.

A transform scripts the length of each reply, and stops the run at an exact place.
"""

from pathlib import Path

import numpy as np
import pytest
from support import call, json_lines, outputs, refused, table, tiny_tensors, write_tiny_model

import decodelab as dl

END = 259


class Script:
    def __init__(self):
        self.stops_at = None  # A prompt, and a length of its reply.

    def __call__(self, logits, history):
        prompt = bytes(history.tokens[: history.prompt_length]).decode()
        reply = history.tokens[history.prompt_length :]
        if (prompt, len(reply)) == self.stops_at:
            raise KeyboardInterrupt
        # A prompt gives the length of its replies, or two lengths that a first token chooses from.
        lengths = [int(word) for word in prompt.split()[1:]]
        is_over = bool(reply) and len(reply) + 1 == lengths[reply[0] % len(lengths)]
        logits[(np.arange(len(logits)) == END) != is_over] = -np.inf


@pytest.fixture
def script():
    script = Script()

    @dl.transform(default=False, revision=1)
    def scripted(logits, value, history):
        script(logits, history)

    return script


def experiment_of(prompts, **keys):
    model = write_tiny_model("model", tiny_tensors(context=128))
    keys = {"samples": 2, "max_new_tokens": 100, "sweep": {"temperature": [2, 3]}} | keys
    return {"model": str(model), "prompts": prompts, "scripted": True} | keys


def stop(experiment, script, prompt, length, **flags):
    script.stops_at = prompt, length
    with pytest.raises(KeyboardInterrupt):
        dl.run(experiment, out="out", threads=1, **flags)
    script.stops_at = None


def analysed_prompts():
    """The prompts in the samples, which must be those of every cell."""
    message = call("analyze", "out", "--no-report").err
    by_cell = {}
    for sample in json_lines(Path("out/samples.jsonl").read_text()):
        by_cell.setdefault(sample["cell"], set()).add(sample["prompt_id"])
    first, second = by_cell.values()
    assert first == second
    return first, message


def test_an_analysis_leaves_out_short_replies_that_ended_ahead_of_their_turn(script):
    experiment = experiment_of(["z 20", "y 60", "x 5", "w 5"])
    stop(experiment, script, "y 60", 40)
    assert dl.plan(experiment, out="out").sets_done == 6
    prompts, message = analysed_prompts()
    assert prompts == {"1"}
    assert "2 of 8 sets are missing" in message and "those of 1 prompt" in message
    lengths = [row["mean"] for row in table("out/summary.csv") if row["metric"] == "length"]
    assert len(set(lengths)) == 1 and float(lengths[0]) >= 19

    whole = outputs(dl.run(experiment, out="whole", report=False))
    assert outputs(dl.run(experiment, out="out", report=False)) == whole
    assert not Path("out/store/queues").exists()


def test_a_prompt_counts_once_every_cell_has_finished_it(script):
    experiment = experiment_of(["a 5", "b 60"], sweep={"max_new_tokens": [10, 100]})
    stop(experiment, script, "b 60", 40)
    assert dl.plan(experiment, out="out").sets_done == 3
    assert analysed_prompts()[0] == {"1"}


def test_each_shard_has_its_own_turn(script):
    experiment = experiment_of(["a 5", "b 5", "c 5", "d 60", "e 5", "f 5"])
    dl.run(experiment, out="out", shard="0/2")
    stop(experiment, script, "d 60", 40, shard="1/2")
    assert analysed_prompts()[0] == {"1", "2", "3", "5"}


def test_without_a_finished_first_prompt_there_is_nothing_to_analyse(script):
    stop(experiment_of(["a 60", "b 5"]), script, "a 60", 40)
    refused("analyze", "out", saying=["nothing to analyse yet", "their replies are shorter"])


def test_a_damaged_queue_is_named(script):
    stop(experiment_of(["a 5", "b 60"]), script, "b 60", 40)
    [queue] = Path("out/store/queues").iterdir()
    queue.write_text(queue.read_text().replace("[0,1]", "[0,9]"))
    refused("analyze", "out", saying=f"{queue.name} is damaged")


def test_sequences_are_kept_as_they_end(script):
    experiment = experiment_of(["a 40 90"], samples=12, sweep={"temperature": [3]})
    whole = dl.run(experiment, out="whole", report=False)
    lengths = [len(tokens) for tokens in whole.samples["tokens"]]
    assert set(lengths) == {40, 90}

    stop(experiment, script, "a 40 90", 50)
    assert dl.plan(experiment, out="out").sets_done == 0
    dl.run(experiment | {"max_new_tokens": 2}, out="out", report=False)  # It leaves them alone.
    resumed = dl.run(experiment, out="out", report=False)
    assert outputs(resumed) == outputs(whole)
    assert resumed.manifest["work"]["generated_tokens"] == 90 * lengths.count(90)
    assert not Path("out/store/sequences").exists()


def test_a_pilot_from_python(script):
    plan = dl.plan(experiment_of(["a 5", "b 7", "c 5"]), out="out", pilot=1)
    assert (plan.pilot["mean_length"], plan.pilot["cut_rate"], plan.sets_done) == (7, 0, 2)
    assert plan.caches["full_sequences"][0] > 0
    with pytest.raises(dl.UserError, match="pilot must be"):
        dl.plan(experiment_of(["a 5"]), pilot=0)
