"""The entry point. It imports next to nothing, so that it is in place for a Ctrl-C at any moment."""

import sys


def main() -> None:
    try:
        from hpca_mode.cli import app
        from hpca_mode.fastpaths.process import prepare_process

        prepare_process()
        app.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
