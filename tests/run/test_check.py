"""`check` finds sizes that suit the strategy's own settings."""

import pytest
from support import call, refused


@pytest.mark.parametrize("groups", [3, 8])
def test_groups_that_do_not_divide_four_beams_pass(groups):
    assert call("check", "diverse_beam", f"num_beam_groups={groups}").out.count("ok ") == 5


def test_a_model_is_refused_with_the_reason():
    refused("check", "beam", "model=m", saying=["model is not a setting of beam", "toy model"])


def test_a_target_is_checked_for_its_samplers_and_where_one_is_given():
    assert "ok      target\n" in call("check", "smc", "ess_threshold=1").out
    assert "target" not in call("check", "arithmetic").out
    assert "ok      target\n" in call("check", "arithmetic", "forbid=ab", "power=2").out
    assert (
        "skip    target: not tested, since a set ran out of rows"
        in call("check", "astar", "max_rows=1").out
    )
