"""The commands and their options."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tokenize_pipeline.cli.process import set_up_process
from tokenize_pipeline.cli.terminal import Reporter, print_json, say, warn
from tokenize_pipeline.errors import PipelineError, explain
from tokenize_pipeline.names import ASSETS, TRAIN
from tokenize_pipeline.quantities import counted, first_few, human_bytes

if TYPE_CHECKING:
    from tokenize_pipeline.config import Config
    from tokenize_pipeline.publishing.snapshots import DataSet

app = typer.Typer(
    help="Turn raw text into training shards for language models. Only what changed is built again.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigPath = Annotated[
    str | None,
    Argument(
        metavar="[CONFIG]",
        help="The config file. By default, $TOKENIZE_PIPELINE_CONFIG, ./pipeline.yaml or ./data/pipeline.yaml is used.",
    ),
]
Languages = Annotated[
    list[str] | None,
    Option("--language", "-l", metavar="L", help="Take only this language. Repeat the option for more."),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="A.B=V", help="Change a setting for this call. Repeat the option for more."),
]
Until = Annotated[
    str | None, Option(metavar="ASSET", help=f"Stop after this asset, which is one of {', '.join(ASSETS)}.")
]
Keep = Annotated[bool, Option("--keep-tokenizer", help="Keep the vocabulary, even if the corpus has outgrown it.")]
Retrain = Annotated[
    bool,
    Option("--retrain", help="Train the tokenizer again on the present data, and move every language to the new ids."),
]
AllowShrink = Annotated[bool, Option("--allow-shrink", help="Publish a language even if much of its input is gone.")]
Published = Annotated[str | None, Argument(metavar="[CONFIG|DIR]", help="A config file, or an output folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
InputPath = Annotated[
    str | None, Option("--input", metavar="PATH", help="Read this file, folder, glob or URL, without a config file.")
]
TokenizerName = Annotated[
    str | None,
    Option(
        "--tokenizer", metavar="NAME", help="Load this tokenizer, from the Hub or a path. By default, one is trained."
    ),
]


def _config(
    path: str | None, overrides: list[str] | None, data: str | None = None, tokenizer: str | None = None
) -> "Config":
    from tokenize_pipeline.config import load_config

    if data is None:
        if tokenizer:
            raise PipelineError("`--tokenizer` goes with `--input`. With a config, set `tokenizer.load` in it.")
        return load_config(path, overrides or ())
    if path:
        raise PipelineError("Give a config file or `--input`, not both.")
    from tokenize_pipeline.commands.init.without_config import config_for_input

    return config_for_input(data, tokenizer, overrides or (), warn)


def _defaults(overrides: list[str] | None) -> "Config":
    """For a command that needs only places and storage options, where there is no config file."""
    from tokenize_pipeline.config import parse_config
    from tokenize_pipeline.config.models import Origin

    return parse_config({"sources": [{"path": "."}]}, Origin(overrides=tuple(overrides or ())))


@app.command()
def run(
    config: ConfigPath = None,
    language: Languages = None,
    until: Until = None,
    force: Annotated[
        list[str] | None,
        Option(metavar="ASSET", help="Build this asset even if it is cached. Repeat the option for more."),
    ] = None,
    keep_tokenizer: Keep = False,
    retrain: Retrain = False,
    allow_shrink: AllowShrink = False,
    workers: Annotated[
        int | None, Option(metavar="N", help="The number of worker processes. By default, each usable core gets one.")
    ] = None,
    overrides: Overrides = None,
    data: InputPath = None,
    tokenizer: TokenizerName = None,
    as_json: Json = False,
) -> None:
    """Build and publish whatever is out of date."""
    from tokenize_pipeline.cli.summaries import print_run
    from tokenize_pipeline.commands import run as command

    loaded, failed = _config(config, overrides, data, tokenizer), None
    options: dict[str, Any] = {"keep_tokenizer": keep_tokenizer, "retrain": retrain, "allow_shrink": allow_shrink}
    with contextlib.closing(Reporter()) as progress:
        try:
            result = command.run(
                loaded, languages=language, until=until, force=force, workers=workers, progress=progress, **options
            )
        except command.RunFailed as error:
            result, failed = error.result, error
    if as_json:
        print_json(result.as_dict())
    else:
        print_run(loaded, result)
    if failed:
        raise failed


@app.command()
def status(
    config: ConfigPath = None,
    language: Languages = None,
    until: Until = None,
    keep_tokenizer: Keep = False,
    retrain: Retrain = False,
    allow_shrink: AllowShrink = False,
    overrides: Overrides = None,
    data: InputPath = None,
    tokenizer: TokenizerName = None,
    as_json: Json = False,
) -> None:
    """Say what a run would do and why, without building anything."""
    from tokenize_pipeline.cli.summaries import print_status
    from tokenize_pipeline.commands import status as command

    loaded = _config(config, overrides, data, tokenizer)
    options: dict[str, Any] = {"keep_tokenizer": keep_tokenizer, "retrain": retrain, "allow_shrink": allow_shrink}
    with contextlib.closing(Reporter()) as progress:
        found = command.status(loaded, languages=language, until=until, progress=progress, **options)
    (print_json if as_json else print_status)(found)
    if any(step["error"] for step in [*found["languages"].values(), *found["mixtures"].values()]):
        raise typer.Exit(1)


@app.command()
def ui(
    config: ConfigPath = None,
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on, at 127.0.0.1.")] = 3000,
) -> None:
    """Start Dagster's web UI and daemon, with the schedule."""
    with contextlib.suppress(KeyboardInterrupt):
        loaded = _config(config, None)
        from tokenize_pipeline.orchestration.servers import serve

        serve(loaded, port, say)


@app.command()
def init(
    path: Annotated[str, Argument(metavar="PATH", help="A file, folder, glob or URL of text.")],
    tokenizer: TokenizerName = None,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")] = Path("pipeline.yaml"),
    text_field: Annotated[
        str | None, Option(metavar="NAME", help="The field that holds the text. By default, it is found for you.")
    ] = None,
) -> None:
    """Look at the data at PATH, and write a pipeline.yaml for it."""
    from tokenize_pipeline.commands.init.starter import describe, starter_config

    if output.exists():
        raise PipelineError(f"{output} exists already. Move it, or name another file with `--output`.")
    text, proposal = starter_config(path, output.absolute().parent, tokenizer, text_field)
    output.write_text(text, encoding="utf-8")
    say("\n".join(describe(proposal)))
    for note in proposal.listing.notes:
        warn(note)
    say(f"Wrote {output}.")
    say(f"Next: tokenize-pipeline run {shlex.quote(str(output))}")


@app.command()
def verify(
    config: Published = None,
    language: Languages = None,
    all_versions: Annotated[
        bool, Option("--all-versions", help="Check the old versions too, and not only the current ones.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Check published files against their manifests."""
    from tokenize_pipeline.cli.summaries import print_verdicts
    from tokenize_pipeline.commands import verify as command

    published, loaded = _published(config, overrides)
    verdicts = command.verify(published, language or (), all_versions)
    print_verdicts(loaded, verdicts)
    if any(verdict.faults for verdict in verdicts):
        raise typer.Exit(1)


@app.command()
def show(
    config: Published = None,
    language: Languages = None,
    split: Annotated[str, Option(help="The split to show.")] = TRAIN,
    row: Annotated[int, Option(min=0, help="The first row to show, counted from 0.")] = 0,
    where: Annotated[
        str | None, Option(metavar="SQL", help="Show the documents whose kept fields meet this condition.")
    ] = None,
    count: Annotated[
        int | None,
        Option(
            "--count",
            "-n",
            min=1,
            help="How many rows to show for each language (default 1), or documents with --where (default 10).",
        ),
    ] = None,
    ids: Annotated[bool, Option("--ids", help="Print the ids too.")] = False,
    overrides: Overrides = None,
) -> None:
    """Decode rows, with each document's source file and record."""
    from tokenize_pipeline.cli.rows import print_found, print_rows

    published = _published(config, overrides)[0]
    names = published.choose(language or [])
    having = [name for name in names if split in published.required_manifest(name).splits]
    if where is not None:
        if row:
            raise PipelineError(
                "`--where` searches all the rows, so it cannot be used with `--row`. Leave one of them out."
            )
        print_found(published, having or names, split, where, count or 10, ids)
        return
    for name in language or having or names:
        print_rows(published, name, split, row, count or 1, ids)


@app.command()
def history(config: Published = None, overrides: Overrides = None, as_json: Json = False) -> None:
    """List the snapshots, the newest first, with what changed in each."""
    from tokenize_pipeline.cli.summaries import print_history
    from tokenize_pipeline.commands import history as command

    snapshots = command.history(_published(config, overrides)[0])
    print_json({"snapshots": snapshots}) if as_json else print_history(snapshots)


@app.command(context_settings={"allow_extra_args": True})
def report(
    context: typer.Context,
    config: ConfigPath = None,
    compare: Annotated[
        list[str] | None, Option(metavar="TOKENIZER...", help="Also measure these tokenizers, on the same text.")
    ] = None,
    vocab_sizes: Annotated[
        list[int] | None, Option(metavar="N...", help="Compare these vocabulary sizes. They are cut from one training.")
    ] = None,
    language: Languages = None,
    output: Annotated[Path, Option("--output", "-o", help="The page to write.")] = Path("report.html"),
    overrides: Overrides = None,
) -> None:
    """Write an HTML page on how well the tokenizer suits each language."""
    from tokenize_pipeline.commands.report.page import published_mixtures, render_report
    from tokenize_pipeline.commands.report.sections import measure_languages

    # An option takes one value, so the rest of `--compare a b` and `--vocab-sizes 1 2` arrive as arguments.
    words = list(filter(None, [config, *context.args]))
    sizes = [*(vocab_sizes or ()), *(int(word) for word in words if vocab_sizes and word.isdecimal())]
    words = [word for word in words if not (vocab_sizes and word.isdecimal())]
    configs = [
        word
        for word in words
        if not compare or word.endswith((".yaml", ".yml")) or Path(word, "pipeline.yaml").exists()
    ]
    if len(configs) > 1:
        raise PipelineError(
            "Give one config. Other tokenizers go after `--compare`, and `--vocab-sizes` takes numbers."
        )
    others = [*(compare or ()), *(word for word in words if word not in configs)]
    loaded = _config(configs[0] if configs else None, overrides)
    with contextlib.closing(Reporter()) as progress:
        sections = measure_languages(loaded, language or (), others, sizes, progress)
    output.write_text(render_report(sections, published_mixtures(loaded)), encoding="utf-8")
    say(f"Wrote {output.absolute()}")


@app.command()
def gc(
    config: ConfigPath = None,
    old_versions: Annotated[bool, Option("--old-versions", help="Also delete versions that are not current.")] = False,
    keep: Annotated[
        int, Option(min=0, metavar="N", help="With --old-versions, keep the newest N old versions of each language.")
    ] = 0,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be deleted, and delete nothing.")] = False,
    overrides: Overrides = None,
) -> None:
    """Free the cache that no config needs. Tokenizers are never deleted."""
    from tokenize_pipeline.commands.gc import collect_garbage

    with contextlib.closing(Reporter()) as progress:
        garbage = collect_garbage(_config(config, overrides), old_versions, keep, dry_run, progress)
    verb = "Would free" if dry_run else "Freed"
    say(f"{verb} {human_bytes(garbage.cache_bytes)} of cache, in {counted(len(garbage.cache), 'file')}.")
    if old_versions:
        names = first_few(["/".join(place) for place in garbage.versions], 20) or "none"
        say(f"{verb} {human_bytes(garbage.version_bytes)} of old versions: {names}.")
        for text in garbage.left:
            say(text)


@app.command()
def copy(
    output: Annotated[str, Argument(metavar="OUTPUT", help="The folder or URL of an output.")],
    folder: Annotated[str, Argument(metavar="DIR", help="The folder on this machine to copy it to.")],
    config: Annotated[
        str | None, Option("--config", metavar="CONFIG", help="Take `storage_options` from this config file.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Copy an output's current snapshot to this machine, ready for the trainers."""
    from tokenize_pipeline.commands.copy import copy_output
    from tokenize_pipeline.store.location import Location

    options = (_config(config, overrides) if config else _defaults(overrides)).storage_options
    source, target = (Location.parse(place, Path.cwd(), options) for place in (output, folder))
    say(f"Copied {first_few(copy_output(source, target, Reporter()), 30)} to {target}")


@app.command()
def relocate(
    folder: Annotated[str, Argument(metavar="DIR", help="A copy of an output folder.")],
    tokenizer: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The name by which nanotron loads the tokenizer. By default, it is its path.",
        ),
    ] = None,
) -> None:
    """Correct the absolute paths in a copy of an output, for nanotron and Megatron."""
    from tokenize_pipeline.commands import copy as command
    from tokenize_pipeline.store.location import Location

    say(f"Changed {counted(command.relocate(Location.parse(folder, Path.cwd(), {}), tokenizer), 'file')}.")


def _published(path: str | None, overrides: list[str] | None) -> "tuple[DataSet, Config | None]":
    """The output that a config or a folder names. After `run --input` there is an output but no config file."""
    from tokenize_pipeline.config.file import has_default_config
    from tokenize_pipeline.publishing.snapshots import DataSet
    from tokenize_pipeline.steps.project import Project
    from tokenize_pipeline.store.location import Location

    if path and ("://" in path or (Path(path).is_dir() and not Path(path, "pipeline.yaml").exists())):
        return DataSet(Location.parse(path, Path.cwd(), _defaults(overrides).storage_options)), None
    has_config = bool(path) or has_default_config() or not Path("out").is_dir()
    config = _config(path, overrides) if has_config else _defaults(overrides)
    return DataSet(Project(config).output), config if has_config else None


def main() -> None:
    set_up_process()
    try:
        app(prog_name="tokenize-pipeline")
    except (PipelineError, OSError) as error:
        warn(f"Error: {explain(error) if isinstance(error, OSError) else error}")
        sys.exit(1)
