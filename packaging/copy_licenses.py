"""Copies the licenses of the libraries that go into the wheel. Run it in the wheel's environment.

Usage: copy_licenses.py FOLDER
"""

import json
import shutil
import sys
from importlib import metadata
from pathlib import Path

# As headers or as shared libraries.
PACKAGES = "eigen fmt libboost libhwy libiconv libutf8proc nlohmann_json openssl pcre2 yaml-cpp"


def main(folder: Path) -> None:
    records = [json.loads(path.read_text()) for path in Path(sys.prefix).glob("conda-meta/*.json")]
    unpacked = {record["name"]: Path(record["extracted_package_dir"]) for record in records}
    for name in PACKAGES.split():
        shutil.copytree(unpacked[name] / "info/licenses", folder / name)
    for file in metadata.files("nanobind") or []:
        if file.name == "LICENSE" and ".dist-info" in str(file):
            (folder / "nanobind").mkdir()
            shutil.copy(file.locate(), folder / "nanobind")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
