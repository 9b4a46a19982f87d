"""The entry point of the `hpca` command."""

import gc
import sys


def main() -> None:
    """Run the command, and exit without a traceback on Ctrl-C."""
    try:
        # These imports are inside the `try`, so that a Ctrl-C while they load is caught too.
        from hpca_mode.cli import app
        from hpca_mode.fastpaths.process import prepare_process

        prepare_process()
        app.main()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # Python's last search for garbage, among all of torch's objects, would take a fifth of a second.


if __name__ == "__main__":
    main()
