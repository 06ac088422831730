"""The end of a turn, through the package."""

from chat_model import END_OF_TURN, write_talking_model

import decodelab as dl


def test_a_reply_stops_at_the_token_that_the_template_writes_after_it():
    model = dl.LanguageModel(str(write_talking_model("m")))
    [sample] = model.generate("a", chat=True, strategy="greedy", max_new_tokens=8)
    assert (sample.text, sample.finish) == ("ok", "eos")


def test_min_new_tokens_holds_back_the_end_of_a_turn():
    model = dl.LanguageModel(str(write_talking_model("m")))
    settings = {"strategy": "greedy", "max_new_tokens": 8, "min_new_tokens": 4}
    [sample] = model.generate("a", chat=True, **settings)
    assert END_OF_TURN not in sample.tokens[:4]
