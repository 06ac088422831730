"""A command stays within --memory, or is refused with a size that does suffice."""

import re
import subprocess

from support import (
    PROGRAM,
    call,
    measured,
    measures_memory,
    refused,
    tiny_tensors,
    write,
    write_tiny_model,
)

RUN = ["--out=out", "--no-report"]
QUICK = "top_k=1"  # The results are as large, and the model has little to do.


def expect_within(mebibytes, *arguments):
    status, peak, messages = measured(*arguments, "--threads=2", f"--memory={mebibytes}M")
    assert status == 0, messages
    assert peak <= mebibytes


def size_needed(*arguments, saying):
    """The size in MiB that the refusal of these arguments names."""
    done = subprocess.run(
        [PROGRAM, *map(str, arguments), "--threads=2"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 2, done.stderr
    assert saying in done.stderr
    assert "beam_width" not in done.stderr
    return int(re.search(r"needs (\d+)M", done.stderr)[1])


@measures_memory
def test_a_wide_diverse_beam_fits(experiment):
    model = write_tiny_model("wide", tiny_tensors(vocabulary=2100))
    file = experiment(f"model: {model}\nprompts: [one]\nstrategy: diverse_beam\nbeam_width: 3000")
    expect_within(150, "run", file, "samples=4", "max_new_tokens=1", *RUN)


@measures_memory
def test_a_large_set_with_top_logprobs_fits(experiment):
    model = write_tiny_model("long", tiny_tensors(context=80))
    file = experiment(f"model: {model}\nprompts: [one]\nsamples: 4096\nmax_new_tokens: 64")
    expect_within(200, "run", file, "record=top_logprobs", "stop_at_eos=false", QUICK, *RUN)


@measures_memory
def test_the_most_samples_fit_if_they_are_short(experiment):
    file = experiment("prompts: [one]\nsamples: 65536\nmax_new_tokens: 3")
    expect_within(160, "run", file, "stop_at_eos=false", QUICK, *RUN)


def test_results_that_do_not_fit_are_refused_with_the_size_needed(experiment):
    file = experiment("samples: 65536\nmax_new_tokens: 8")
    needed = size_needed("plan", file, "--memory=160M", saying="for its results")
    call("plan", file, "--threads=2", f"--memory={needed}M")
    refused("plan", file, "--threads=2", f"--memory={needed - 1}M", saying="for its results")


def test_prompts_that_do_not_fit_are_named(experiment):
    write("p.txt", "a\n" * 70_000)
    file = experiment("prompts: p.txt")
    message = call("plan", file, "--threads=1", "--memory=134M", status=2).err
    assert "prompts" in message
    assert "beam_width" not in message


def test_many_threads_are_named(experiment):
    refused("plan", experiment(), "--threads=1024", "--memory=1G", saying="lower --threads")
