"""genlm-control as a contender, on sequential Monte Carlo under a pattern.

It uses its adaptive rejection sampler, with the prompt cached. Its eager sampler took as long.
"""

import asyncio
import time

from timing import Peer, call


class GenlmControl(Peer):
    def phases(self):
        return call(smc, self.job)


def smc(job):
    """By default a sequence must end in end-of-text. Ending it at a stop string gives our target."""
    import torch
    from genlm.control import AWRS, BoolFSA, PromptedLLM

    start = time.perf_counter()
    torch.set_num_threads(job["threads"])
    model = PromptedLLM.from_name(job["model"], backend="hf", batch_size=job["particles"])
    pattern = BoolFSA.from_regex(job["pattern"])
    sampler = AWRS(model, pattern.coerce(model, f=b"".join))
    stop = job["stop"].encode()

    async def decode():
        for text in job["texts"]:
            model.model.clear_cache()
            model.set_prompt_from_str(text)
            with torch.no_grad():
                model.model.cache_kv(model.prompt_ids)
            particles = await sampler.smc(
                job["particles"],
                ess_threshold=0.5,
                max_tokens=job["tokens"] + 1,  # It counts the end-of-text that it appends.
                resampling_method="stratified",
                terminate_when=lambda tokens: stop in b"".join(tokens),
            )
            print("log normalizer", particles.log_ml)
        await sampler.cleanup()

    asyncio.run(decode())
    return [time.perf_counter() - start]
