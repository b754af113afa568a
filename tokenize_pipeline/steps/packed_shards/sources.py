"""From tokenized documents to a job for `sharding`: their parts are checked, repaired and selected from."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.config import Config
from tokenize_pipeline.config.models import Packing
from tokenize_pipeline.corpus.splits import split_names
from tokenize_pipeline.publishing.manifest import Frame
from tokenize_pipeline.sharding import job as sizes
from tokenize_pipeline.sharding.job import CONTAMINATED, WHERE, Catalog, InputFile, InputPart, Job
from tokenize_pipeline.sharding.selection import Selection, select
from tokenize_pipeline.sharding.survey import Survey, make_groups, survey_part, survey_parts
from tokenize_pipeline.steps.masks.kept_fields import kept_fields
from tokenize_pipeline.steps.packed_shards.version import document_eos
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents, PlannedPart
from tokenize_pipeline.steps.tokenized_documents.encoders import encode_by_reference
from tokenize_pipeline.steps.tokenized_documents.parts import read_repairing
from tokenize_pipeline.steps.trained_tokenizer.fit import adds_bos
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.bundles import are_intact
from tokenize_pipeline.store.counts import ChatCounts, ReadCounts, RowCounts, VersionCounts, totals
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import PartSummary, StoredPart, id_type

Inputs = list[tuple[InputFile, list[PlannedPart]]]


@dataclass(frozen=True)
class Selected:
    job: Job
    selection: Selection
    read: ReadCounts
    chat: ChatCounts

    def counts(self, splits: Sequence[RowCounts], documents: int) -> VersionCounts:
        """The tokens are counted here from what was read, so that the check against those written means something."""
        dropped, frames = self.selection.dropped, sum(group.framed for group in self.selection.groups)
        tokens = self.read.tokens - dropped.tokens + frames * self.job.frame_tokens
        counts = dataclasses.asdict(self.read) | {"duplicates": 0, **dropped.documents, **totals(RowCounts, splits)}
        return VersionCounts(**counts | {"documents": documents, "tokens": tokens, "text_tokens": self.read.tokens})


def inputs_by_name(documents: Documents) -> dict[str, tuple[InputFile, list[PlannedPart]]]:
    raw = documents.raw
    found: Inputs = []
    for name, file in zip(raw.names, raw.files, strict=True):
        traits, is_chat = file.options.traits, bool(file.options.messages_field)
        found.append((InputFile(name, traits.unit, file.split, traits.holds_ids or is_chat, is_chat), []))
    for planned in documents.parts:
        found[planned.file_number][1].append(planned)
    return dict(zip(raw.names, found, strict=True))


def select_documents(
    run: Run,
    tokenizer: ReadyTokenizer,
    inputs: Inputs,
    earlier: Inputs,
    held_out: Location | None,
    scratch: Location,
    kept_types: bytes | None = None,
    packing: Packing | None = None,
    check_ids: bool = True,
) -> Selected:
    """Every byte of the parts is checked here, before any of their ids is published.

    `kept_types` is that of a whole version, where these are only some of its files.
    """
    config, info, every = run.config, tokenizer.info, [*inputs, *earlier]
    by_hash = split_names(config.splits)
    names = by_hash + sorted({file.split or by_hash[0] for file, _ in every} - set(by_hash))
    frame, pad_id = make_frame(config, tokenizer), info.role_ids.get("pad_token")
    job = Job(
        run.project.cache,
        scratch,
        id_type(info.largest_id),
        frame,
        pad_id,
        packing or config.packing,
        config.splits,
        names,
        held_out,
        config.chat.too_long if config.has_chat else None,
    )
    own = survey(run, [planned for _, parts in inputs for planned in parts], check_ids)
    surveys = own + survey(run, [planned for _, parts in earlier for planned in parts], check_ids=False)
    job.save_catalog(catalog := make_catalog(run, every, kept_types))  # Only now, since a repair may move a part.
    groups = [make_groups(catalog, surveys, numbers) for numbers in (range(len(own)), range(len(own), len(surveys)))]
    read = ReadCounts(**totals(ReadCounts, [found.summary for found in own]))
    chat = sum((found.summary.chat for found in own if found.summary.chat), ChatCounts())
    return Selected(job, select(run.workers, job, *groups), read, chat)


def make_catalog(run: Run, inputs: Inputs, types: bytes | None = None) -> Catalog:
    """Each part comes with its masks and its kept fields, which are built if they are not cached."""
    every = [one for _, parts in inputs for one in parts]
    numbers = [number for number, (_, parts) in enumerate(inputs) for _ in parts]
    masks: list[dict[str, str]] = [{} for _ in every]
    wanted: dict[tuple[str, str], list[int]] = {}  # By the mask's name and its condition.
    for n, (one, number) in enumerate(zip(every, numbers, strict=True)):
        conditions = {claim.mask: claim.condition for claim in inputs[number][0].claims}
        for name, where in (conditions | {WHERE: run.config.sources[one.part.file.source].where}).items():
            if where:
                wanted.setdefault((name, where), []).append(n)
    for (name, where), chosen in wanted.items():
        from tokenize_pipeline.steps.masks.where import where_masks

        for n, path in zip(chosen, where_masks(run, [every[n] for n in chosen], where), strict=True):
            masks[n][name] = path
    for search in {one.search.key: one.search for one in every if one.search}.values():
        from tokenize_pipeline.steps.masks.decontaminate import contamination_masks

        chosen = [n for n, one in enumerate(every) if one.search and one.search.key == search.key]
        for n, path in zip(chosen, contamination_masks(run, search, [every[n] for n in chosen]) or (), strict=False):
            masks[n][CONTAMINATED] = path
    kept, own_types = kept_fields(run, every)
    stored, root = [run.project.parts[one.key] for one in every], f"{run.project.cache.url}/"
    paths, starts = [one.file.url.removeprefix(root) for one in stored], [one.start for one in stored]
    parts = list(map(InputPart, paths, starts, numbers, masks, kept))
    return Catalog([file for file, _ in inputs], parts, types or own_types)


def survey(run: Run, parts: list[PlannedPart], check_ids: bool) -> list[Survey]:
    def work(planned: PlannedPart) -> int:
        return planned.part.weight // len(planned.part.file.languages) // (16 if check_ids else 256) + 512

    def read(some: list[PlannedPart]) -> list[Survey | None]:
        cached = run.project.parts
        alone = [one for one in some if one.key not in cached.bundled]
        tasks = (([cached[one.key] for one in batch], check_ids, sizes.BUCKET_COST) for batch in batches(alone, work))
        surveys = itertools.chain.from_iterable(run.workers.all(survey_parts, tasks, sum(map(work, alone))))
        found = dict(zip([one.key for one in alone], surveys, strict=True))
        found |= _survey_bundled(run, {one.key: cached[one.key] for one in some if one.key not in found})
        return [found[one.key] for one in some]

    return read_repairing(run, parts, read)


def _survey_bundled(run: Run, parts: dict[str, StoredPart]) -> dict[str, Survey | None]:
    """The driver has their summaries, so the workers only compare checksums."""
    by_file: dict[Location, list[tuple[str, StoredPart, PartSummary]]] = {}
    for key, part in parts.items():
        assert part.summary
        by_file.setdefault(part.file, []).append((key, part, part.summary))
    tasks = [
        (file, [(part.start, summary.body.bytes, summary.body.xxh3_128) for _, part, summary in members])
        for file, members in by_file.items()
    ]
    work = sum(size // 16 + 128 for _, members in tasks for _, size, _ in members)
    return {
        key: survey_part(part, summary, sizes.BUCKET_COST) if is_intact else None
        for members, answers in zip(by_file.values(), run.workers.all(are_intact, tasks, work), strict=True)
        for (key, part, summary), is_intact in zip(members, answers, strict=True)
    }


def make_frame(config: Config, tokenizer: ReadyTokenizer) -> Frame:
    info, eos = tokenizer.info, document_eos(config, tokenizer)
    after = [eos[1]] if eos else []
    if config.packing.suffix:
        after += encode_by_reference(tokenizer, config.packing.suffix, config.tokenizer.parse_special_tokens)
    end_of_text = eos[0] if eos and eos[0] != info.roles["eos_token"] else None
    return Frame([info.role_ids["bos_token"]] if adds_bos(config, info) else [], after, end_of_text)
