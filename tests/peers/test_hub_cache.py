"""decodelab and huggingface_hub share one cache: each runs offline on what the other fetched."""

import subprocess
import sys

from support import call, generate

FETCH = """
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
for name in sys.argv[1:]:
    try:
        hf_hub_download("lab/tiny", name)
    except EntryNotFoundError:
        pass
"""
READ = """
from huggingface_hub import _CACHED_NO_EXIST, scan_cache_dir, try_to_load_from_cache
cache = scan_cache_dir()
assert not cache.warnings and len(cache.repos) == 1, cache
for name in sys.argv[1:]:
    found = try_to_load_from_cache("lab/tiny", name)
    print("absent" if found is _CACHED_NO_EXIST else len(open(found, "rb").read()))
"""


def python(script, names, hub):
    # It takes an empty variable for a set one, so it gets only those that have a value.
    env = {name: value for name, value in hub.env.items() if value} | {"HF_HUB_DISABLE_XET": "1"}
    command = [sys.executable, "-c", "import sys" + script, *names]
    return subprocess.check_output(command, env=env, text=True).split()


def test_huggingface_hub_reads_our_cache(serve, tiny):
    hub = serve()
    call("generate", "a", "model=lab/tiny", env=hub.env)
    size = (tiny / "model.safetensors").stat().st_size
    assert python(READ, ["model.safetensors", "tokenizer.json"], hub) == [str(size), "absent"]


def test_we_read_its_cache_and_its_marks_of_absent_files(serve, tiny):
    hub = serve()
    expected = generate("a", "model=lab/tiny", env=hub.env | {"HF_HUB_CACHE": "ours"})
    python(FETCH, sorted({request.name for request in hub.requests}), hub)
    hub.requests.clear()
    assert generate("a", "model=lab/tiny", env=hub.env) == expected
    assert not hub.requests
