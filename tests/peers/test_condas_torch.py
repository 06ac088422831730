"""The wheel beside conda's torch, which is the one here. tests/packaging has pip's."""

from pathlib import Path

import torch

from decodelab._torch_module import header_folders


def test_the_headers_for_the_module_are_found():
    folders = header_folders(Path(torch.__path__[0]))
    assert any((folder / "ATen/ATen.h").is_file() for folder in folders)
