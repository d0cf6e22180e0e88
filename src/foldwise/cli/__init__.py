"""The command line: from a file to a tuned model, a report and predictions."""


def main() -> None:
    """Run the ``foldwise`` command."""
    from foldwise.cli.app import app

    app(prog_name="foldwise")
