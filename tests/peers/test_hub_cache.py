"""decodelab and transformers share one cache: each runs offline on what the other fetched."""

import os
import subprocess
import sys

from support import call

LOAD = """
from huggingface_hub import scan_cache_dir
from transformers import AutoModelForCausalLM, AutoTokenizer
AutoModelForCausalLM.from_pretrained("lab/tiny")
print(*AutoTokenizer.from_pretrained("lab/tiny").encode("the"))
assert not scan_cache_dir().warnings
"""


def load_in_transformers(env):
    command = [sys.executable, "-c", LOAD]
    return subprocess.check_output(command, env=os.environ | env, text=True).split()


def test_transformers_reads_our_cache(serve):
    hub = serve()
    call("generate", "a", "model=lab/tiny", env=hub.env)
    assert load_in_transformers(hub.env | {"HF_HUB_OFFLINE": "1"}) == ["257"]


def test_we_read_its_cache_with_no_warning(serve, tiny):
    hub = serve()
    load_in_transformers(hub.env)
    done = call("generate", "a", "model=lab/tiny", "--offline", env=hub.env)
    assert (done.out, done.err) == (call("generate", "a", f"model={tiny}").out, "")
