"""Tokenizing the languages whose list of parts is stale."""

import time

from tokenize_pipeline.corpus.documents import place_of
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import TOKENIZED_DOCUMENTS
from tokenize_pipeline.quantities import counted, first_few
from tokenize_pipeline.stages.building.parts import (
    PlannedPart,
    Results,
    distinct_bytes,
    ensure_parts,
    plan_parts,
    repair_parts,
)
from tokenize_pipeline.stages.checks import enforce
from tokenize_pipeline.stages.context import Context, Outcome, Outcomes, failure
from tokenize_pipeline.stages.tokenized_documents import documents_key, why_tokenize
from tokenize_pipeline.stages.trained_tokenizer import engine_for
from tokenize_pipeline.store.manifests import Manifest, write_manifest
from tokenize_pipeline.tokenizer.encode import EngineMismatch
from tokenize_pipeline.work.encoding import COUNTS, PartResult
from tokenize_pipeline.work.inspection import inspect_part


def build_documents(context: Context, records: dict[str, Manifest]) -> Outcomes:
    """`records` has the tokenizer of each language."""
    project = context.project
    plans = {language: plan_parts(context, language, record) for language, record in records.items()}
    keys = {language: documents_key(context, language, record) for language, record in records.items()}
    # Declared first, so that `gc` leaves what an interrupted run has finished.
    for language, plan in plans.items():
        write_manifest(project.record("lists", keys[language]), {"parts": [planned.key for planned in plan]})
    project.declare_needs("documents", keys)
    started = time.monotonic()
    advance = context.progress.start("Tokenizing", distinct_bytes(plans))
    results = ensure_parts(context, plans, TOKENIZED_DOCUMENTS in context.force, advance)
    if _distrust(context, records, plans, results):
        return build_documents(context, records)
    fresh = [result for result in results.values() if isinstance(result, PartResult) and result.built]
    speed = sum(result.counts["bytes"] for result in fresh) / (time.monotonic() - started)
    totals = {language: attempt(_add_up, context, language, plans[language], results) for language in records}
    firsts = {
        language: next(planned for planned in plans[language] if _has_documents(results[planned.key]))
        for language, total in totals.items()
        if not isinstance(total, PipelineError)
    }
    inspections = _inspect(context, firsts, records)
    outcomes = {}
    for language, total in totals.items():
        if isinstance(total, PipelineError):
            outcomes[language] = failure(total)
            continue
        engine, why = engine_for(context, records[language])
        manifest = {"key": keys[language], "engine": engine, "engine_reason": why, **total}
        manifest |= {"largest_valid_id": records[language]["largest_id"], "inspection": inspections[language]}
        if error := attempt(enforce, TOKENIZED_DOCUMENTS, manifest):
            outcomes[language] = failure(error)
            continue
        write_manifest(project.record("documents", keys[language]), manifest)
        reason = why_tokenize(context, language, records[language])
        outcomes[language] = Outcome(keys[language], manifest, True, reason, bytes_per_second=speed or None)
    return outcomes


def _has_documents(result: PartResult | PipelineError) -> bool:
    return isinstance(result, PartResult) and result.counts["documents"] > 0


def _distrust(
    context: Context, records: dict[str, Manifest], plans: dict[str, list[PlannedPart]], results: Results
) -> bool:
    """Take a tokenizer off the fast engine for good if they disagreed. Its parts then have other keys."""
    found = False
    for language, plan in plans.items():
        for planned in plan:
            if isinstance(mismatch := results.get(planned.key), EngineMismatch):
                write_manifest(
                    context.project.record("distrusted", records[language]["identity"]), {"reason": str(mismatch)}
                )
                context.note(f"{mismatch}. All text for this tokenizer is encoded again with `tokenizers`.")
                found = True
                break
    return found


def _add_up(context: Context, language: str, plan: list[PlannedPart], results: Results) -> Manifest:
    answers = [results.get(planned.key) for planned in plan]
    if error := next((answer for answer in answers if isinstance(answer, PipelineError)), None):
        raise error
    done = [(planned, answer) for planned, answer in zip(plan, answers, strict=True) if isinstance(answer, PartResult)]
    counts = {name: sum(result.counts[name] for _, result in done) for name in COUNTS}
    for planned, result in done:
        for text in result.notes[:5]:
            context.note(f"{planned.part.file.location}: {text}.")
    filled = {planned.file_number for planned, result in done if result.counts["records"]}
    if hollow := [str(p.part.file.location) for p in plan if p.file_number not in filled and p.part.file.language]:
        context.note(f"{counted(len(hollow), 'file')} with no records, as a failed export leaves: {first_few(hollow)}.")
    first = next(((planned.part, *result.first_rejected[0]) for planned, result in done if result.first_rejected), None)
    example = (
        f" The first is {place_of(first[0], first[1], first[0].file.options.traits.unit)}: {first[2]}." if first else ""
    )
    if not counts["documents"]:
        raise PipelineError(
            f"{language} has no documents: of {counted(counts['records'], 'record')} in {plan[0].part.file.location}"
            f"{' and other files' * bool(plan[-1].file_number)}, {counts['empty']:,} are empty and "
            f"{counts['rejected']:,} are rejected.{example or ' Check the files, `text_field` and `languages`.'}"
        )
    if first:
        context.note(
            f"{language}: {counted(counts['rejected'], 'record')} rejected, listed in rejected.jsonl.{example}"
        )
    return {"counts": counts, "largest_id": max(result.largest_id for _, result in done)}


def _inspect(context: Context, firsts: dict[str, PlannedPart], records: dict[str, Manifest]) -> dict[str, Manifest]:
    tasks = []
    for language, (_, part, target, _) in firsts.items():
        options, record = part.file.options, records[language]
        whole_text = options.segments == "document" and not options.traits.holds_ids
        # GPT-2 calls its delimiter unknown, though no text is.
        unknown = None if record["lossless"] else record["role_ids"].get("unk_token")
        exact = record["lossless"] and whole_text and not target.encoder.parse_special_tokens
        tasks.append((target.place, target.encoder, unknown, exact))
    size = sum(planned.part.weight for planned in firsts.values())
    found = dict(zip(firsts, context.workers.all(inspect_part, tasks, size), strict=True))
    if damaged := [firsts[language] for language, inspection in found.items() if inspection is None]:
        repair_parts(context, damaged)
        found = dict(zip(firsts, context.workers.all(inspect_part, tasks, size), strict=True))
    if not all(found.values()):
        raise PipelineError(f"Files in {context.project.cache} do not read back as written. Check the disk.")
    return {language: inspection or {} for language, inspection in found.items()}
