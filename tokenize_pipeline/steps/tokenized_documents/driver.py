"""Tokenizing the stale languages, and adding up what the workers report."""

import itertools
import time

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.corpus.documents import place_of
from tokenize_pipeline.errors import BadData, PipelineError
from tokenize_pipeline.quantities import counted, first_few
from tokenize_pipeline.steps.checks import enforce
from tokenize_pipeline.steps.outcomes import Outcome, Outcomes, for_each
from tokenize_pipeline.steps.run import Journal, Run
from tokenize_pipeline.steps.tokenized_documents.chat_notes import chat_notes
from tokenize_pipeline.steps.tokenized_documents.documents import (
    DOCUMENTS_CHECKS,
    Distrust,
    Documents,
    DocumentsManifest,
    Inspection,
    PlannedPart,
)
from tokenize_pipeline.steps.tokenized_documents.inspection import (
    Findings,
    InspectionTask,
    add_up,
    choose_looks,
    inspect_parts,
)
from tokenize_pipeline.steps.tokenized_documents.parts import Results, ensure_parts, read_repairing
from tokenize_pipeline.steps.tokenized_documents.worker import PartResult
from tokenize_pipeline.store.counts import ChatCounts, ReadCounts, totals
from tokenize_pipeline.store.manifests import write_manifest
from tokenize_pipeline.tokenizer.encode import EngineMismatch

Finished = list[tuple[PlannedPart, PartResult]]


def tokenize(run: Run, stale: Outcomes[Documents]) -> Outcomes[Documents] | None:
    """None if an engine disagreed with the reference. The documents then have other keys, and are planned again."""
    project, documents = run.project, {language: outcome.known for language, outcome in stale.items()}
    for found in documents.values():
        write_manifest(project.manifest("lists", found.key), found.part_list)
    plans = {language: found.parts for language, found in documents.items()}
    started = time.monotonic()
    results = ensure_parts(run, plans, run.force, run.journal)
    if _distrust(run, plans, results):
        return None
    fresh = [result for result in results.values() if isinstance(result, PartResult) and result.built]
    speed = sum(result.summary.bytes for result in fresh) / (time.monotonic() - started)
    read = for_each(plans, lambda language: Outcome(_finished(run.journal, language, plans[language], results)))
    inspections = _inspect(run, {language: found.value for language, found in read.items() if found.value}, documents)

    def finish(language: str) -> Outcome[Documents]:
        if error := read[language].error:
            raise error
        found, summaries = documents[language], [result.summary for _, result in read[language].known]
        used = {planned.file_number for planned, result in read[language].known if result.summary.records}
        manifest = DocumentsManifest(
            found.key,
            found.encoder.engine,
            found.engine_reason,
            ReadCounts(**totals(ReadCounts, summaries)),
            max(summary.largest_id for summary in summaries),
            found.encoder.largest_id,
            inspections[language],
            sorted(set(range(len(found.raw.files))) - used),
            sum((summary.chat for summary in summaries if summary.chat), ChatCounts()) if found.encoder.chat else None,
        )
        enforce(DOCUMENTS_CHECKS, manifest)
        for text in chat_notes(language, manifest.chat, run.config.chat.train_on) if manifest.chat else ():
            run.journal.note(text)
        write_manifest(project.manifest("documents", found.key), manifest)
        return Outcome(found.with_manifest(manifest), stale[language].causes, True, speed or None)

    return for_each(documents, finish)


def _distrust(run: Run, plans: dict[str, list[PlannedPart]], results: Results) -> bool:
    """Take a tokenizer off the fast engine for good if they disagreed."""
    mismatches = {
        planned.encoder.identity: result
        for plan in plans.values()
        for planned in plan
        if isinstance(result := results.get(planned.key), EngineMismatch)
    }
    for identity, mismatch in mismatches.items():
        write_manifest(run.project.manifest("distrusted", identity), Distrust(mismatch.reason))
        run.journal.note(f"{mismatch}. All text for this tokenizer is encoded again by its reference.")
    return bool(mismatches)


def _finished(journal: Journal, language: str, plan: list[PlannedPart], results: Results) -> Finished:
    """Raises the language's first error, and notes what was odd."""
    answers = [results.get(planned.key) for planned in plan]
    if error := next((answer for answer in answers if isinstance(answer, PipelineError)), None):
        raise error
    done = [(planned, answer) for planned, answer in zip(plan, answers, strict=True) if isinstance(answer, PartResult)]
    counts = ReadCounts(**totals(ReadCounts, [result.summary for _, result in done]))
    for planned, result in done:
        for text in result.summary.notes[:5]:
            journal.note(f"{planned.part.file.location}: {text}.")
    filled = {planned.file_number for planned, result in done if result.summary.records}
    if empty := [str(p.part.file.location) for p in plan if p.file_number not in filled and p.part.file.language]:
        journal.note(f"{counted(len(empty), 'file')} with no records, as a failed export leaves: {first_few(empty)}.")
    rejected = ((planned.part, *bad) for planned, result in done for bad in result.summary.rejected_records)
    example = ""
    if first := next(rejected, None):
        part, record, reason = first
        example = f" The first is {place_of(part, record, part.file.options.traits.unit)}: {reason}."
    if not counts.documents:
        if not example and plan[0].encoder.chat:
            example = " A conversation with no reply of the assistant's counts as empty. Check `messages_field`."
        raise BadData(
            f"There are no documents: of {counted(counts.records, 'record')} in {plan[0].part.file.location}"
            f"{' and other files' * bool(plan[-1].file_number)}, {counts.empty:,} are empty and "
            f"{counts.rejected:,} are rejected.{example or ' Check the files, `text_field` and `languages`.'}"
        )
    if example:
        journal.note(
            f"{language}: {counted(counts.rejected, 'record')} rejected. They are listed in rejected.jsonl.{example}"
        )
    return done


def _inspect(run: Run, finished: dict[str, Finished], documents: dict[str, Documents]) -> dict[str, Inspection]:
    chosen: list[tuple[str, PlannedPart]] = []
    tasks = {}  # By the planned part's identity, since two languages may read one part in different places.
    for language, parts in finished.items():
        info = documents[language].tokenizer.info
        # GPT-2 calls its delimiter unknown, though no text is.
        unknown = None if info.lossless else info.role_ids.get("unk_token")
        for number, look in choose_looks([result.summary.tokens for _, result in parts]).items():
            planned = parts[number][0]
            options = planned.part.file.options
            whole_text = options.segments == "document" and not options.traits.holds_ids and not options.messages_field
            exact = info.lossless and whole_text and not planned.encoder.parse_special_tokens
            tasks[id(planned)] = planned.encoder, unknown, exact, look
            chosen.append((language, planned))

    def inspect(parts: list[PlannedPart]) -> list[Findings | None]:
        some = (
            [InspectionTask(run.project.parts[one.key], *tasks[id(one)]) for one in batch]
            for batch in batches(parts, lambda one: one.weight)
        )
        found = run.workers.all(inspect_parts, some, sum(one.weight for one in parts))
        return list(itertools.chain.from_iterable(found))

    findings: dict[str, list[Findings]] = {}
    for (language, _), found in zip(chosen, read_repairing(run, [one for _, one in chosen], inspect), strict=True):
        findings.setdefault(language, []).append(found)
    return {language: add_up(found, documents[language].encoder.largest_id) for language, found in findings.items()}
