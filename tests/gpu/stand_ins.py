"""The operators that only a GPU has, written plainly, so that a CPU can run a GPU's code.

They are registered under the installed torch's own schemas, so a call that does not fit those fails.
"""

import collections
import contextlib
import warnings

import torch


def attend(q, k, v, query_starts, key_starts, key_counts, scale):
    """Returns the output, and the log-sum-exp of each run as [heads, queries]."""
    assert q.dtype == k.dtype == v.dtype and q.shape[1:] == k.shape[1:] == v.shape[1:]
    assert query_starts.dtype == key_starts.dtype == key_counts.dtype == torch.int32
    assert len(query_starts) == len(key_starts) == len(key_counts) + 1
    outs, log_sums = [], []
    runs = zip(q.split(query_starts.diff().tolist()), key_starts[:-1], key_counts, strict=True)
    for queries, start, count in runs:
        keys, values = k[start : start + count].float(), v[start : start + count].float()
        scores = queries.float().transpose(0, 1) @ keys.permute(1, 2, 0) * scale
        outs.append((scores.softmax(2) @ values.transpose(0, 1)).transpose(0, 1))
        log_sums.append(scores.logsumexp(2))
    return torch.cat(outs).to(q.dtype), log_sums


def flash(q, k, v, query_starts, key_starts, *_, scale, seqused_k):
    assert q.element_size() == 2
    out, log_sums = attend(q, k, v, query_starts, key_starts, seqused_k, scale)
    return out, torch.cat(log_sums, 1), q.new_empty(0), q.new_empty(0), q.new_empty(0)


def memory_efficient(q, k, v, bias, query_starts, key_starts, most_queries, *_, scale, seqlen_k):
    assert bias is None
    out, log_sums = attend(q[0], k[0], v[0], query_starts, key_starts, seqlen_k, scale)
    shape = len(log_sums), q.size(2), -(-most_queries // 32) * 32
    padded = torch.full(shape, torch.inf, device=q.device)
    for run, of_run in enumerate(log_sums):
        padded[run, :, : of_run.size(1)] = of_run
    return out[None], padded, q.new_empty(0), q.new_empty(0), 0, 0


def multiply(a, b, out_dtype, *, out):
    assert a.dtype == b.dtype == torch.bfloat16 and out.dtype == out_dtype
    return out.copy_(a.float() @ b.float())


def multiply_and_add(to, a, b, out_dtype, *, out):
    return out.copy_(to + multiply(a, b, out_dtype, out=torch.empty_like(out)))


KERNELS = {
    "_flash_attention_forward": flash,
    "_efficient_attention_forward": memory_efficient,
    "mm.dtype_out": multiply,
    "addmm.dtype_out": multiply_and_add,
}


@contextlib.contextmanager
def registered(device, **replaced):
    """Yields how often each operator has been called."""
    calls = collections.Counter()

    def counted(name, kernel):
        def call(*arguments, **options):
            calls[name] += 1
            return kernel(*arguments, **options)

        return call

    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That a GPU's own kernel is overridden.
            for name, kernel in (KERNELS | replaced).items():
                library.impl(name, counted(name, kernel), torch.device(device).type.upper())
        yield calls
