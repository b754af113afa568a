"""From tokenized documents to a job for `sharding`: their parts are checked, repaired and selected from."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.models import Packing
from tokenize_pipeline.corpus.splits import split_names
from tokenize_pipeline.publishing.manifest import Frame
from tokenize_pipeline.sharding.job import CONTAMINATED, WHERE, Catalog, InputFile, InputPart, Job
from tokenize_pipeline.sharding.selection import Selection, select
from tokenize_pipeline.sharding.survey import make_groups
from tokenize_pipeline.steps.masks.kept_fields import kept_fields
from tokenize_pipeline.steps.packed_shards.survey import survey
from tokenize_pipeline.steps.packed_shards.version import document_eos
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents, PlannedPart
from tokenize_pipeline.steps.tokenized_documents.encoders import encode_by_reference
from tokenize_pipeline.steps.trained_tokenizer.fit import adds_bos
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.counts import ChatCounts, ReadCounts, RowCounts, VersionCounts, totals
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import id_type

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
    numbers, masks = [number for number, (_, parts) in enumerate(inputs) for _ in parts], _masks(run, inputs)
    kept, own_types = kept_fields(run, every)
    stored, root = [run.project.parts[one.key] for one in every], f"{run.project.cache.url}/"
    paths, starts = [one.file.url.removeprefix(root) for one in stored], [one.start for one in stored]
    parts = list(map(InputPart, paths, starts, numbers, masks, kept))
    return Catalog([file for file, _ in inputs], parts, types or own_types)


def _masks(run: Run, inputs: Inputs) -> list[dict[str, str]]:
    """For each part, the path of each of its masks by name."""
    every = [(file, one) for file, parts in inputs for one in parts]
    wanted: dict[tuple[str, str], list[int]] = {}  # By the mask's name, and its condition or the key of its search.
    for number, (file, one) in enumerate(every):
        makers = {claim.mask: claim.condition for claim in file.claims}
        makers[WHERE] = run.config.sources[one.part.file.source].where
        makers[CONTAMINATED] = one.search.key if one.search else None
        for name, maker in makers.items():
            if maker:
                wanted.setdefault((name, maker), []).append(number)
    masks: list[dict[str, str]] = [{} for _ in every]
    for (name, maker), chosen in wanted.items():
        from tokenize_pipeline.steps.masks.decontaminate import contamination_masks
        from tokenize_pipeline.steps.masks.where import where_masks

        parts = [every[number][1] for number in chosen]
        search = parts[0].search if name == CONTAMINATED else None
        paths = contamination_masks(run, search, parts) if search else where_masks(run, parts, maker)
        for number, path in zip(chosen, paths or (), strict=False):
            masks[number][name] = path
    return masks


def make_frame(config: Config, tokenizer: ReadyTokenizer) -> Frame:
    info, eos = tokenizer.info, document_eos(config, tokenizer)
    after = [eos[1]] if eos else []
    if config.packing.suffix:
        after += encode_by_reference(tokenizer, config.packing.suffix, config.tokenizer.parse_special_tokens)
    end_of_text = eos[0] if eos and eos[0] != info.roles["eos_token"] else None
    return Frame([info.role_ids["bos_token"]] if adds_bos(config, info) else [], after, end_of_text)
