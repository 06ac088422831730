"""The report's samples in a browser: prompts, trees, divergences, long replies and forks."""

import json
import math
import re
from pathlib import Path

import pytest
from peers.browser.pages import NARROW, TASK, WIDE, clipped_tables
from support import (
    HOSTILE,
    Run,
    json_lines,
    table,
    tiny_tensors,
    write,
    write_tiny_model,
)


def test_prompts_can_be_searched_and_filtered_by_who_is_right(opened, experiment):
    run = Run(
        experiment(f"prompts: {json.dumps(TASK)}\nanswer: '[a-z]'\nseed: [1, 2]\nsamples: 1"),
        report=True,
    )
    right = {(sample["seed"], sample["prompt_id"]) for sample in run.samples if sample["correct"]}
    only_first = [str(i) for i in range(1, 31) if (1, str(i)) in right and (2, str(i)) not in right]
    with opened() as page:

        def listed():
            return [text.split(":")[0] for text in page.locator("#prompt option").all_inner_texts()]

        assert len(listed()) == 30
        page.select_option("#filter", "right in A and wrong in B")
        assert listed() == only_first != []
        assert (
            page.locator("#left-samples .right").count()
            == page.locator("#right-samples .wrong").count()
            == 1
        )
        assert "Reference: a | b" in page.inner_text("#prompt-text")
        page.select_option("#filter", "every prompt")
        page.fill("#search", "ASK 17")
        assert listed() == ["18"]
        page.fill("#search", "nothing has this")
        assert not page.is_visible("#chosen")


def test_the_tree_shows_what_is_seen_ruled_out_and_unexplored(opened, experiment):
    text = "constraint: '[a-z]*'\ntemperature: 3\nstrategy: stochastic_beam\nmax_new_tokens: 2\nlimit: 1\nsamples: 3"
    run = Run(experiment(text), report=True)
    with opened() as page:

        def shares():
            parts = re.findall(r"([\d.]+)% ([a-z]+(?: out)?)", page.inner_text("#left-mass"))
            return {name: float(number) / 100 for number, name in parts}

        seen = sum(math.exp(sample["log_target"]) for sample in run.samples)
        assert list(shares()) == ["seen", "ruled out", "unexplored"]
        assert shares()["seen"] == pytest.approx(seen, rel=0.05)
        assert sum(shares().values()) == pytest.approx(1, abs=0.005)
        page.uncheck("#hide-ruled-out")
        page.wait_for_selector("#left-tree .slice:has-text('ruled out')", state="attached")
        page.check("#hide-ruled-out")
        page.wait_for_selector("#left-tree .slice:has-text('ruled out')", state="detached")
        drawn = page.evaluate("byId('left-tree').data[0]")
        boxes = zip(drawn["labels"], drawn["values"], strict=True)
        unexplored = sum(value for label, value in boxes if label == "unexplored")
        masked = sum(math.exp(sample["sampler_logprob"]) for sample in run.samples)
        assert unexplored == pytest.approx(1 - masked, abs=0.005)
        assert page.locator("#right-cell, #estimators").count() == 0


def test_hostile_text_stays_text(opened, experiment):
    link = '<a href="x">y</a>%{x}'
    prompts = [
        {"prompt": "a", "reference": "b"},
        {"id": HOSTILE, "prompt": "<b>x</b>", "reference": HOSTILE},
    ]
    keys = {
        "question": HOSTILE,
        "prompts": prompts,
        "strategy": ["ancestral", "reference"],
        "max_new_tokens": 30,
        "repeats": 2,
        "events": {HOSTILE: "a"},
        "template": [link.replace("{x}", "") + "{prompt}", "{prompt}"],
    }
    Run(
        experiment("\n".join(f"{key}: {json.dumps(value)}" for key, value in keys.items())),
        report=True,
    )
    with opened() as page:
        assert page.text_content("h1") == HOSTILE
        page.select_option("#choose-metric", f"event_{HOSTILE}")
        assert "$(touch pwned)" in page.inner_text("#y-title")
        for x in ("template", "cell"):
            page.select_option("#choose-x", x)
            assert 'href="x">y</a>' in page.text_content("#chart")  # A label may wrap at a space.
        page.select_option("#left-cell", index=0)
        page.select_option("#right-cell", index=3)
        page.select_option("#prompt", index=1)
        assert page.inner_text("#left-prompt").startswith('<a href="x">y</a>%<b>x</b>')
        assert page.inner_text("#right-prompt").startswith("<b>x</b>")
        assert HOSTILE[:30] in page.inner_text("#right-samples")
        assert page.locator("#overview a, #samples a, #samples b, body img").count() == 0


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_divergence_colours_the_tokens_and_the_farthest_positions_are_listed(
    experiment, sibling, opened, size
):
    others = json.dumps({"small": {"model": str(sibling)}})
    text = f"others: {others}\ncompare_with: small\nprompts: {json.dumps([HOSTILE[:50], 'two'])}"
    sample = Run(experiment(text), report=True).samples[0]
    positions = json_lines(Path("out/positions.jsonl").read_text())
    with opened(size=size) as page:
        rows = page.locator("#positions-rows tr")
        assert rows.count() == len(positions)
        assert float(rows.first.locator("td").nth(2).inner_text()) == pytest.approx(
            positions[0]["token_kl"], rel=0.06
        )
        assert HOSTILE[:30] in page.inner_text("#positions-rows")

        tokens = page.locator("#left-samples li").first.locator(".token")
        read_depths = "spans => spans.map((span) => Number(span.style.getPropertyValue('--depth')))"
        darkest = float(page.locator("#key-of-divergence .token").last.inner_text())
        expected = [min(1, 1 + math.log10(kl / darkest) / 3) for kl in sample["token_kl"]]
        assert tokens.evaluate_all(read_depths) == pytest.approx(expected, abs=0.01)

        tokens.nth(1).scroll_into_view_if_needed()
        page.wait_for_timeout(100)  # Scrolling closes the panel.
        tokens.nth(1).hover()
        for side, name in (("own", "token_sampler_top"), ("other", "token_other_top")):
            shown = page.locator(f"#likeliest-{side} li span:last-child").all_inner_texts()
            assert list(map(float, shown)) == pytest.approx(
                [math.exp(logprob) for _, logprob in sample[name][1]], abs=1e-3
            )
        assert page.is_visible("#likeliest")

        page.select_option("#colour-by", "logprob")
        expected = [min(1, -logprob / 12) for logprob in sample["token_model_logprobs"]]
        assert tokens.evaluate_all(read_depths) == pytest.approx(expected, abs=0.01)


def test_an_infinite_divergence_is_coloured_by_total_variation(experiment, opened):
    Run(experiment("others: {a: {template: 'A:'}}\ncompare_with: a\ntop_k: [0, 2]"), report=True)
    with opened() as page:
        assert page.input_value("#colour-by") == "tv"
        page.select_option("#positions-cell", "1")
        assert "∞" in page.inner_text("#positions-rows")


@pytest.fixture(scope="module")
def long_replies(tmp_path_factory):
    """Replies of 2,000 tokens, whose thought a budget ends with hostile text."""
    folder = tmp_path_factory.mktemp("long")
    keys = {
        "model": str(write_tiny_model(folder / "model", tiny_tensors(context=2048))),
        "prompts": [
            {"prompt": f"Ask {i}", "reference": 7, "kind": [HOSTILE, "b"][i % 2]} for i in range(40)
        ],
        "stop_at_eos": False,
        "max_new_tokens": 2000,
        "thinking_budget": [500, 1500],
        "force": f"\n</think>\nFirst line\nThe answer is 7.\n{HOSTILE}",
        "by": "kind",
        "until_lead": 2,
        "vote_weight": "model_logprob",
    }
    return Run(write(folder / "e.yaml", keys), out=folder / "out", report=True)


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_a_long_reply_has_its_lines_its_thought_folded_and_its_mark_in_view(
    opened, long_replies, size
):
    assert (long_replies.folder / "report.html").stat().st_size < 10_000_000
    with opened(long_replies.folder, size) as page:
        assert clipped_tables(page) == 0
        assert "$(touch pwned)" in page.inner_text(".breakdown table")
        reply = page.locator("#left-samples > li").first
        heading = reply.locator(".long > summary")
        assert "2,000 tokens" in heading.inner_text()
        assert reply.locator(".thought .token").count() == 0
        text = reply.locator(".long > .reply").inner_text()
        assert text.startswith(f"\nFirst line\nThe answer is 7.\n{HOSTILE[:60]}")

        reply.locator(".thought > summary").click()
        reply.locator(".thought .token").first.wait_for(state="attached")
        assert reply.locator(".token").count() == 2000
        reply.locator(".token").nth(1900).scroll_into_view_if_needed()
        mark = heading.locator(".right, .wrong").bounding_box()
        assert 0 <= mark["y"] < size["height"]

        page.select_option("#prompt", index=39)
        assert "2,000 tokens" in page.inner_text("#right-samples")
        assert page.locator("#samples img, #samples script, .breakdown table img").count() == 0


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_a_trace_has_the_chance_of_each_answer_beside_it(opened, experiment, size):
    prompts = json.dumps([{"prompt": "Ask", "reference": list("abcdefgh")}] * 2)
    text = f"prompts: {prompts}\nanswer: '(?s)^.*([a-z<>])'\nstrategy: fork\nfork_at: 2\nsamples: 8\nstop_at_eos: false"
    run = Run(experiment(text), report=True)
    forks = [row for row in table("out/forks.csv") if row["prompt_id"] == "1"]
    with opened(size=size) as page:
        assert page.locator("#left-forks .token").count() == len(run.samples[0]["tokens"])
        chances = page.locator("#left-forks .chance")
        assert chances.count() == page.locator(".fork-figure .stack").count() == 3
        for i, position in enumerate("024"):
            rows = [row for row in forks if row["position"] == position]
            assert chances.nth(i).inner_text().endswith(f"{100 * float(rows[0]['estimate']):g}%")
            parts = chances.nth(i).locator(".stack span")
            shares = parts.evaluate_all("spans => spans.map((span) => Number(span.style.flexGrow))")
            assert sum(shares) == pytest.approx(1, abs=1e-3)
