"""The wheel beside conda's torch, which is the one here. tests/packaging has pip's."""

from pathlib import Path

import torch

from decodelab._torch_module import find_headers


def test_the_headers_for_the_module_are_found():
    assert (find_headers(Path(torch.__path__[0])) / "ATen/ATen.h").is_file()
