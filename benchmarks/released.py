"""The last release, taken from git and run in this environment, to be timed beside today's code."""

import subprocess
import sys
import tarfile
from pathlib import Path

from benchmarks.timing import HERE, Command, Entrant, ours

RELEASE = "b027589"


def released_python() -> Command:
    """A command that runs Python with the released package in place of ours."""
    tree = HERE.parent / f".venv-{RELEASE}"
    if not tree.exists():
        command = ["git", "-C", HERE.parent, "archive", RELEASE, "tokenize_pipeline"]
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE) as git,
            tarfile.open(fileobj=git.stdout, mode="r|") as tar,
        ):
            tar.extractall(tree, filter="data")
        subprocess.run([sys.executable, "-m", "compileall", "-q", tree], check=True)
    # Without the second setting, the working folder would come first, and it may hold today's package.
    return ["env", f"PYTHONPATH={tree}", "PYTHONSAFEPATH=1", sys.executable]


def released(folder: Path, corpus: Path, *arguments: str, **settings: object) -> Entrant:
    """As `ours`."""
    entrant = ours(folder, corpus, *arguments, **settings)
    entrant.commands = [[*released_python(), "-m", "tokenize_pipeline", *entrant.commands[0][1:]]]
    return entrant
