import json
import sys

import pytest
from typer.testing import CliRunner

from foldwise.cli import extra
from foldwise.cli.app import app


@pytest.mark.parametrize("command", ["tune --demo", "plan --demo", "report run", "assess run", "predict run rows.csv"])
def test_without_the_extra_a_table_command_says_how_to_install_it(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops", None)
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == 2
    assert " -m pip install " in result.output and "[cli]" in result.output
    assert CliRunner().invoke(app, [command.split()[0], "--help"]).exit_code == 0


def test_the_line_names_where_foldwise_came_from(tmp_path):
    def arguments(**origin):
        return extra.install_command(json.dumps(origin)).partition(" install ")[2]

    git = {"vcs": "git", "commit_id": "abc"}
    assert arguments(url="file:///repo", vcs_info=git) == '"foldwise[cli] @ git+file:///repo@abc"'
    assert arguments(url=tmp_path.as_uri(), dir_info={"editable": True}) == f'-e "{tmp_path}[cli]"'
    assert arguments(url=(tmp_path / "gone.whl").as_uri()) == arguments() == '".[cli]"  # in a clone of foldwise'
