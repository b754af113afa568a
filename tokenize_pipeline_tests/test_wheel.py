"""A new user's first steps, from a wheel or a git URL, in a clean environment outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tokenize_pipeline_tests.lab import ROOT
from tokenize_pipeline_tests.orchestration.servers import serving

pytestmark = pytest.mark.wheel


def test_install_and_use(tmp_path):
    """INSTALL_PYTHON names another interpreter, and INSTALL_FROM=git takes the last commit in place of a wheel."""
    subprocess.run([os.environ.get("INSTALL_PYTHON", sys.executable), "-m", "venv", tmp_path / "env"], check=True)
    pip, program = tmp_path / "env/bin/pip", tmp_path / "env/bin/tokenize-pipeline"
    package = f"git+file://{ROOT}"
    if os.environ.get("INSTALL_FROM") != "git":
        subprocess.run([pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
        [package] = tmp_path.glob("*.whl")
    subprocess.run([pip, "install", "--quiet", package], check=True)
    home = tmp_path / "my project"
    shutil.copytree(ROOT / "data/raw", home / "corpus")

    def command(*arguments):
        return subprocess.check_output([program, *arguments], cwd=home, text=True)

    assert "Languages: de, en, ja, ru" in command("init", "corpus")
    assert "4 languages packed" in command("run")
    command("report")
    assert "Bytes per token" in (home / "report.html").read_text()
    with serving(lambda port: subprocess.Popen([program, "ui", "--port", str(port)], cwd=home)) as server:
        assert [run["status"] for run in server.runs()] == ["SUCCESS"]
