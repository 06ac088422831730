"""`check` finds sizes that suit the strategy's own settings."""

import pytest
from support import call, refused


@pytest.mark.parametrize("groups", [3, 8])
def test_groups_that_do_not_divide_four_beams_pass(groups):
    assert call("check", "diverse_beam", f"num_beam_groups={groups}").out.count("ok ") == 5


def test_a_model_is_refused_with_the_reason():
    refused("check", "beam", "model=m", saying=["model is not a setting of beam", "toy model"])
