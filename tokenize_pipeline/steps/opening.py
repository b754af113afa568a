"""Starting a run: the locks, the listing, the published state, and the decision on the vocabulary."""

import contextlib
import shutil
from collections.abc import Iterator

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import Listing, discover
from tokenize_pipeline.corpus.downloads import with_copies
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.packing.mixing import language_shares
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.publishing.guards import make_roster
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.languages import remember_languages
from tokenize_pipeline.steps.locking import own_output, share_cache
from tokenize_pipeline.steps.mixed_shards.mixture import check_languages
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.raw_corpus.held_out import held_out_files
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline.steps.run import SHARED, Journal, Run
from tokenize_pipeline.steps.settings import settings_by_step
from tokenize_pipeline.steps.trained_tokenizer.decision import Situation, decide


@contextlib.contextmanager
def open_run(config: Config, request: Request, progress: Progress, lock: bool) -> Iterator[Run]:
    config = config.for_run()
    project, journal, settings = Project(config), Journal(progress), settings_by_step(config)
    with contextlib.ExitStack() as stack:
        check_lease = lambda: None  # noqa: E731
        if lock:
            stack.enter_context(share_cache(project, journal.note))
        if lock and request.publishes:
            check_lease = stack.enter_context(own_output(project.output, journal.note))
        # Both are read under the locks, since a long wait would outdate them.
        listing, published = discover(config), DataSet(project.output)
        roster = make_roster(config, listing, published, request.allow_shrink)
        remember_languages(project, roster.expected)
        if unknown := sorted(set(request.languages or ()) - {*roster.expected, *roster.removed}):
            known = first_few(roster.expected, 30)
            raise PipelineError(f"There is no language {first_few(unknown)}. The languages are {known}.")
        check_languages(config, roster.expected)
        if weights := config.output.blend.weights:
            language_shares(dict.fromkeys(roster.expected, 1), weights, 1)
        languages = [name for name in roster.expected if name in (request.languages or [name])]
        if not languages:
            raise PipelineError(f"{first_few(roster.removed)} is removed by a run of all languages. Drop `--language`.")
        groups = {name: [name] for name in languages} if config.tokenizer.per_language else {SHARED: roster.expected}
        situation = Situation(project, settings, listing, published, roster)
        decisions = {group: decide(request, situation, group, members) for group, members in groups.items()}
        for text in [*listing.notes, *(text for decision in decisions.values() for text in decision.notes)]:
            journal.note(text)
        if lock:
            will_sample = config.tokenizer.needs_sample and any(found.is_new for found in decisions.values())
            stack.enter_context(_keeping_downloads(project, listing, will_sample))
        one_of_each_source = {file.source: file.location for files in listing.files.values() for file in files[:1]}
        workers = Workers(config.compute, [project.cache, project.output, *one_of_each_source.values()], progress.note)
        stack.callback(workers.close)
        yield Run(
            project, settings, request, listing, published, roster, languages, decisions, workers, journal, check_lease
        )


@contextlib.contextmanager
def _keeping_downloads(project: Project, listing: Listing, will_sample: bool) -> Iterator[None]:
    """Files are read before they are tokenized: all for a sample, and some for the texts that they hold out."""
    twice = listing.files if will_sample else held_out_files(listing, project.config.splits)
    remote = [file for files in twice.values() for file in files if file.location.is_on_web]
    if not remote or not project.cache.is_local:
        yield
        return
    with project.scratch() as scratch:
        kept = with_copies(remote, scratch, shutil.disk_usage(project.cache.url).free)
        for files in listing.files.values():
            files[:] = [kept.get(file.slot, file) for file in files]
        yield
