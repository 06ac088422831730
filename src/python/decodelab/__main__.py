"""The decodelab command inside Python, where it can load plug-ins. It may be run as a file."""

import os
import signal
import sys
import traceback
from functools import partial
from pathlib import Path


def main() -> None:
    from decodelab import _call, _core, _errors, _files, _frozen, _needs, _reads, _registry

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # As in any other command, for `| head`.
    _call.set_host()
    fingerprints = _call.Fingerprints(
        lambda: _registry.known().values(),
        lambda message: print(f"warning: {message}", file=sys.stderr),
    )

    loaded: list[Path] = []

    def load(files: list[Path]) -> None:
        if frozen := os.environ.pop("DECODELAB_FROZEN_PLUGINS", ""):  # Set in a Slurm job.
            _frozen.thaw(Path(frozen))
        loaded.extend(files)
        for file in files:
            _needs.with_transformers_if_imported(partial(_files.run_file, file))
        for plugin in _registry.known().values():
            plugin.add_to(call)

    call = _core.Call(fingerprints, takes_warnings=False, takes_progress=False)
    arguments = [os.fsencode(argument) for argument in sys.argv[1:]]
    with _reads.watching():
        status = call.main(arguments, load, lambda: _frozen.freeze(loaded))
    failure = call.take_failure()
    if failure is not None and not isinstance(failure, _errors.UserError):
        traceback.print_exception(failure)
    sys.exit(status)


if __name__ == "__main__":
    if not __package__:
        sys.path[0] = str(Path(__file__).absolute().parents[1])
    main()
