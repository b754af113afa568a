"""The import direction, and the docs' truth to the code."""

import ast
import graphlib
import re
import shutil
import subprocess
import sys

import pytest
import typer
import yaml
from pydantic import TypeAdapter

from tokenize_pipeline import Config, run
from tokenize_pipeline.cli.main import app
from tokenize_pipeline.config.file import all_settings
from tokenize_pipeline_tests.lab import ROOT

PACKAGE = ROOT / "tokenize_pipeline"
DOCS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("__*.py"))
}


def imports(file):
    """Wherever they stand, inside functions too."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (name if name in MODULES else node.module for name in names)


def test_imports_point_one_way():
    table = (ROOT / "docs/architecture.md").read_text().partition("| In `tokenize_pipeline/`")[2].partition("\n\n")[0]
    layers = [re.findall(r"`(\w+)/?`", row.split("|")[1]) for row in table.splitlines()[2:]]
    rank = {name: number for number, names in enumerate(layers) for name in names}
    for module, file in MODULES.items():
        for name in set(imports(file)) & set(MODULES):
            own, other = module.split(".")[1], name.split(".")[1]
            assert own == other or rank[other] < rank[own], f"{module} imports {name}"


@pytest.mark.parametrize("depth", [3, 9], ids=["folders", "modules"])
def test_there_is_no_circle_of_imports(depth):
    def unit(module):
        return ".".join(module.split(".")[:depth])

    needs = {}
    for module, file in MODULES.items():
        needs.setdefault(unit(module), set()).update({unit(n) for n in imports(file) if n in MODULES} - {unit(module)})
    graphlib.TopologicalSorter(needs).prepare()


def test_only_orchestration_knows_dagster_and_only_one_package_its_internals():
    users = {module: [n for n in imports(file) if n.split(".")[0] == "dagster"] for module, file in MODULES.items()}
    assert {module.split(".")[1] for module, names in users.items() if names} == {"orchestration"}
    private = {module.split(".")[2] for module, names in users.items() if any("._" in name for name in names)}
    assert private == {"internals"}


def test_the_table_of_settings_is_true_to_the_models():
    text = (ROOT / "docs/configuration.md").read_text()
    documented = dict(re.findall(r"^\| `([\w.]+)` \| `?(.*?)`? \|", text, re.MULTILINE))
    fields = dict(all_settings(Config))
    sections = {name.rpartition(".")[0] for name in fields}
    assert set(fields) - sections <= set(documented) <= set(fields)
    for name, shown in documented.items():
        if fields[name].is_required():
            assert shown == "required", name
        else:
            value = TypeAdapter(fields[name].rebuild_annotation()).validate_python(yaml.safe_load(shown))
            assert value == fields[name].get_default(call_default_factory=True), name


def test_the_table_of_commands_is_true_to_the_command_line():
    rows = re.findall(
        r"^\| `(\w+) .*\|(.*)\|$", (ROOT / "docs/commands.md").read_text().partition("\n## ")[0], re.MULTILINE
    )
    assert {name: set(re.findall(r"--[\w-]+", options)) for name, options in rows} == {
        name: {one.opts[0] for one in command.params if one.opts[0].startswith("--")} - {"--set"}
        for name, command in typer.main.get_command(app).commands.items()
    }


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


@pytest.mark.parametrize("page", [page for page in DOCS if page.name != "tasks.md"], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path):
    """test_tasks.py runs those of the tasks."""
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        shutil.copytree(
            ROOT / "data", tmp_path / "data", ignore=shutil.ignore_patterns("out", ".tokenize"), dirs_exist_ok=True
        )
        run(tmp_path / "data")
        subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)
