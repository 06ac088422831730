"""What each wing of src/decodelab may include. docs/architecture.md shows the same."""

import re

import pytest
from support import ROOT

SOURCE = ROOT / "src/decodelab"
BASE = ["api/", "base/"]
# Each wing may include its own files, and those whose paths start with one of these.
MAY_INCLUDE = {
    "api": [],
    "base": ["api/"],
    "model": BASE,
    "decoding": [*BASE, "model/"],
    "experiment": [
        *BASE,
        "model/model.h",
        "model/open/",
        "model/tokenizer/",
        "decoding/answers/",
        "decoding/constraints/model_constraints.h",
        "decoding/transforms/mix.h",
        "decoding/transforms/transform_chain.h",
    ],
    "results": [*BASE, "experiment/", "decoding/answers/"],
    "run": [*BASE, "decodelab.h", "model/", "decoding/", "experiment/", "results/"],
    "cli": [*BASE, "decodelab.h", "model/", "decoding/", "experiment/", "results/", "run/"],
}
# The only folders that may include each of these libraries.
OWNERS = {
    "torch/": "model/backends/torch/",
    "ATen/": "model/backends/torch/",
    "hwy/": ("model/backends/cpu/kernels/", "base/system/"),
    "yaml-cpp/": "experiment/",
}


def includes(path):
    return re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE)


def outside(folder, allowed):
    """Each of our headers that a file of `folder` includes, and that is neither its own nor allowed."""
    files = list((SOURCE / folder).rglob("*.*"))
    assert files
    prefixes = tuple(f"decodelab/{start}" for start in [f"{folder}/", *allowed])
    return [
        f"{path.name} includes {header}"
        for path in files
        for header in includes(path)
        if header.startswith("decodelab/") and not header.startswith(prefixes)
    ]


def test_every_folder_is_in_a_wing():
    assert {path.name for path in SOURCE.iterdir() if path.is_dir()} == set(MAY_INCLUDE)


@pytest.mark.parametrize("wing", MAY_INCLUDE)
def test_a_wing_includes_only_what_it_may(wing):
    assert outside(wing, MAY_INCLUDE[wing]) == []


def test_the_rule_can_fail():
    assert outside("results", BASE)


def test_a_strategy_is_written_as_a_users_would_be():
    helpers = [
        "base/log_space.h",
        "decoding/answers/answer_tally.h",
        "decoding/answers/reply_places.h",
    ]
    assert outside("decoding/strategies", ["api/", *helpers]) == []


def test_the_public_headers_need_only_the_standard_library():
    for path in [SOURCE / "decodelab.h", *SOURCE.glob("api/*")]:
        others = [h for h in includes(path) if "/" in h and not h.startswith("decodelab/api/")]
        assert others == [], path


def test_each_large_library_stays_in_its_folder():
    for path in SOURCE.rglob("*.*"):
        place = str(path.relative_to(SOURCE))
        for header in includes(path):
            for library, owner in OWNERS.items():
                assert not header.startswith(library) or place.startswith(owner), place
