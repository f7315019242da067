"""The `nearkin` program."""

import gc

from nearkin.cli import main


def run() -> None:
    # Libraries bring many objects that live to the end. Looking for garbage among them, as they are imported and
    # again at the exit, would take a fifth of a short command.
    gc.disable()  # until the command has imported them
    try:
        main(prog_name="nearkin")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
