"""Limits a process that works on a template or an answer, which may never end."""

import resource
import signal


def limit_this_process(most_memory: int) -> None:
    # The default actions end the process even in the middle of a long multiplication.
    for number in (signal.SIGINT, signal.SIGPROF):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    limit, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    if limit == resource.RLIM_INFINITY or limit > most_memory:
        resource.setrlimit(resource.RLIMIT_DATA, (most_memory, ceiling))
