"""What plug-ins know of the prompt, and when their sets are decoded again."""

import numpy as np
import pytest

import decodelab as dl

RECORDS = [{"prompt": "one", "byte": 65}, {"prompt": "one", "byte": 66}]


def wanted_byte(holder):
    assert holder.prompt.text == "<one>"
    return holder.prompt.fields["byte"]


async def says_the_field(search):
    [following] = await search.next([search.root])
    return [search.extend(search.root, following.choose(wanted_byte(search)))]


def only_the_field(logits, value, history):
    logits[np.arange(len(logits)) != wanted_byte(history)] = -np.inf


@pytest.mark.parametrize("settings", [{"strategy": "says_the_field"}, {"only_the_field": True}])
def test_a_plugin_reads_the_record_and_follows_a_change_to_it(run, settings):
    dl.strategy(says_the_field)
    dl.transform(only_the_field, default=False)

    def texts(records):
        results = run(
            prompts=records, template="<{prompt}>", samples=1, max_new_tokens=1, **settings
        )
        return list(results.samples["text"]), results.manifest["work"]["model_rows"] > 0

    assert texts(RECORDS) == (["A", "B"], True)
    assert texts(RECORDS) == (["A", "B"], False)
    assert texts([RECORDS[0], RECORDS[1] | {"byte": 67}]) == (["A", "C"], True)


def test_a_plugin_that_does_not_read_it_keeps_its_sets(rows):
    dl.transform(lambda logits, value, history: logits * value, default=1.0, name="scaled")
    assert rows(prompts=RECORDS, scaled=2.0) > 0
    assert rows(prompts=[record | {"level": 1} for record in RECORDS], scaled=2.0) == 0


class Reader:
    @staticmethod
    def read(history):
        return history.prompt.fields["byte"]


def test_a_read_that_cannot_be_seen_must_be_declared(run):
    def hidden(logits, value, history):
        logits[Reader.read(history)] = 1e4

    dl.transform(hidden, default=False)
    with pytest.raises(Exception, match="needs_prompt=True"):
        run(prompts=RECORDS, hidden=True)
    dl.transform(default=False, needs_prompt=True)(hidden)
    assert set(run(prompts=RECORDS, hidden=True).samples["text"]) == {"AAAAAA", "BBBBBB"}
