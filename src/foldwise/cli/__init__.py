"""The command line: from a file to a tuned model, a report and predictions."""

import sys


def main() -> None:
    """Run the ``foldwise`` command."""
    match sys.argv[1:]:
        case ["run", script, *arguments] if not script.startswith("-"):
            # Typer would read the script's options, and turn some of its exceptions into other exit statuses.
            from foldwise.cli.script.runner import run_script

            run_script(script, arguments)
        case _:
            from foldwise.cli.app import app

            app(prog_name="foldwise")
