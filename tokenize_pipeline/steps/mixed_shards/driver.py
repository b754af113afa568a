"""Drawing a mixture from cached documents, and packing it like a language."""

import contextlib
import dataclasses
from dataclasses import dataclass

from tokenize_pipeline.config.mixtures import chain_to
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.packing.budget import Quota, divide_budget
from tokenize_pipeline.publishing.manifest import SOURCES, Batch, Keys, SourceDigests, Stratum, VersionManifest
from tokenize_pipeline.publishing.plans import plan_rows, plan_text, planned_strata
from tokenize_pipeline.publishing.snapshots import member_name
from tokenize_pipeline.publishing.versions import version_name
from tokenize_pipeline.sharding import order
from tokenize_pipeline.sharding.drawing import drawn_runs, find_cutoffs, held_out_runs
from tokenize_pipeline.sharding.job import Claim
from tokenize_pipeline.sharding.ranking import Ranking, rank
from tokenize_pipeline.steps.mixed_shards.checks import MIXTURE_CHECKS
from tokenize_pipeline.steps.mixed_shards.mixture import MixedVersion
from tokenize_pipeline.steps.packed_shards.sources import Inputs, Selected, inputs_by_name, select_documents
from tokenize_pipeline.steps.packed_shards.version import used_documents
from tokenize_pipeline.steps.packed_shards.writing import begin_writing, describe_version, write_version
from tokenize_pipeline.steps.raw_corpus.held_out import ensure_union
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import dump_manifest


@dataclass(frozen=True)
class _Candidates:
    """All the documents that a mixture may take."""

    inputs: Inputs
    selected: Selected
    ranking: Ranking
    available: list[dict[str, int]]  # For each component, by language.
    quotas: list[Quota]


def preview(run: Run, version: MixedVersion) -> list[Stratum]:
    """The plan, from the cached documents. It raises what a build would, and packs nothing."""
    with run.project.scratch() as scratch:
        found = _candidates(run, version, version.name, scratch, [], check_ids=False)
    return planned_strata(run.config.mixtures[version.name], found.available, found.quotas)


def build_mixture(run: Run, version: MixedVersion) -> VersionManifest:
    with contextlib.ExitStack() as stack:
        earlier: list[order.Run] = []
        for name in chain_to(run.config.mixtures, version.name):
            scratch = stack.enter_context(run.project.scratch())
            found = _candidates(run, version, name, scratch, earlier, check_ids=name == version.name)
            cutoffs = find_cutoffs(run.workers, found.ranking, found.quotas)
            earlier += (runs := drawn_runs(run.workers, found.selected.selection.groups, found.ranking, cutoffs))
        planned = planned_strata(run.config.mixtures[name], found.available, found.quotas)
        strata = [
            dataclasses.replace(one, taken=taken) for one, taken in zip(planned, cutoffs.tokens.tolist(), strict=True)
        ]
        run.journal.note(plan_text(name, plan_rows(strata)))
        for one in (one for one in strata if not one.taken):
            why = (
                "its share is less than a document. Raise its `weight` or the mixture's `tokens`"
                if one.available
                else "it has no training text there"
            )
            run.journal.note(f"The mixture {name} takes nothing of {one.component} in {one.language}: {why}.")

        def write(staging: Location) -> VersionManifest:
            return _write(run, version, found, runs, strata, staging)

        return write_version(
            run.published.versions(member_name(name)), version_name(version.key), write, MIXTURE_CHECKS
        )


def _candidates(
    run: Run, version: MixedVersion, name: str, scratch: Location, earlier: list[order.Run], check_ids: bool
) -> _Candidates:
    mixture = run.config.mixtures[name]
    languages = version.sources.strata_of(mixture)
    strata = [(number, language) for number, own in enumerate(languages) for language in own]
    tokenizer, held_out = next(iter(version.documents.values())).tokenizer, ensure_union(run, version.held_out)
    packing = run.config.packing.model_copy(update={"shuffle": True, "append": False})
    inputs = _inputs(run, version, name, strata)
    selected = select_documents(run, tokenizer, inputs, [], held_out, scratch, None, packing, check_ids)
    ranking = rank(run.workers, selected.job, selected.selection.groups, len(strata), earlier)
    sizes = iter(map(ranking.available, range(len(strata))))
    available = [{language: next(sizes) for language in own} for own in languages]
    return _Candidates(inputs, selected, ranking, available, divide_budget(name, mixture, available))


def _inputs(run: Run, version: MixedVersion, name: str, strata: list[tuple[int, str]]) -> Inputs:
    """The files of its sources, each with the components that may claim its documents."""
    components, labels = run.config.mixtures[name].components, run.config.source_names
    evals, inputs = version.sources.held_out, []
    for language in sorted({language for _, language in strata} | version.sources.held_out_languages):
        documents = used_documents(run, version.documents[language])
        claims: dict[str, list[Claim]] = {source: [Claim(0, None)] for source in evals}
        for stratum, (number, own) in enumerate(strata):
            if own == language and components[number].source not in evals:
                claims.setdefault(components[number].source, []).append(Claim(stratum, components[number].where))
        for file, (described, parts) in zip(documents.raw.files, inputs_by_name(documents).values(), strict=True):
            if (source := labels[file.source]) in claims:
                inputs.append(
                    (described._replace(source=source, language=language, claims=tuple(claims[source])), parts)
                )
    return inputs


def _write(
    run: Run, version: MixedVersion, found: _Candidates, runs: list[order.Run], strata: list[Stratum], staging: Location
) -> VersionManifest:
    selected = found.selected
    documents, job, taken = next(iter(version.documents.values())), selected.job, sum(one.taken for one in strata)
    writer = begin_writing(run, documents.tokenizer, staging, is_open_ended=True)
    bytes_per_token = selected.read.bytes / max(1, selected.read.tokens)
    report = run.journal.start(f"Mixing {version.name}", int(taken * bytes_per_token))

    def advance(tokens: float) -> None:
        report(tokens * bytes_per_token / len(run.config.output.formats))

    # Each source's held-out text is a batch of its own, so that no row or shard mixes two.
    packed = {"": {TRAIN: writer.pack(0, TRAIN, job, runs, advance)}}
    for (source, split), own in held_out_runs(run.workers, job, selected.selection.groups).items():
        splits, name = packed.setdefault(source, {}), job.split_names[split]
        splits[name] = writer.pack(len(packed) - 1, name, job, own, lambda _: None)
    writer.finish(job.id_type, job.has_labels)
    digests = {name: digest for one in version.documents.values() for name, digest in one.raw.digests.items()}
    writer.write(SOURCES, dump_manifest(SourceDigests({file.name: digests[file.name] for file in job.catalog.files})))
    if documents.raw.search:
        from tokenize_pipeline.steps.packed_shards.contamination import write_contamination

        writer.files |= write_contamination(run, found.inputs, staging)
    every = list(writer.splits.values())
    counts = selected.counts(every, sum(split.documents for split in every))
    # The training tokens come from the cutoffs, so that the check against those written means something.
    counts = dataclasses.replace(counts, tokens=taken + sum(s.tokens for n, s in writer.splits.items() if n != TRAIN))
    batches = [Batch(version.key, "", source, [], None, splits, source or None) for source, splits in packed.items()]
    keys = Keys("", documents.tokenizer.info.key, "")
    name, chat = member_name(version.name), selected.chat if job.has_labels else None
    return describe_version(run, name, version.key, keys, documents, counts, writer, batches, chat, strata)
