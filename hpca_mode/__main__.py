"""The entry point of the `hpca` command."""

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


if __name__ == "__main__":
    main()
