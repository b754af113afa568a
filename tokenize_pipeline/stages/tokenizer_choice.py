"""Which tokenizer a run is to use, found without building anything.

A pointer says which tokenizer came from which settings and sample. Each output keeps the one it last used,
in the cache and again under `out/`, so that new data changes the vocabulary only when a person asks for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import SAMPLED_CORPUS, TRAINED_TOKENIZER
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.stages.changes import changes, published
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.stages.raw_corpus import raw_corpus
from tokenize_pipeline.stages.settings import settings_by_asset
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import Manifest, read_manifest
from tokenize_pipeline.store.tokenizer_folders import folder_key, read_folder
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin


@dataclass
class Choice:
    settings_key: str
    pointer: Manifest | None = None  # None if it must be trained or loaded.
    record: Manifest | None = None  # None unless the cache has it, in the wanted forms.
    copy: tuple[Location, Manifest] | None = None  # Otherwise, where it can be copied from.
    reason: str = ""
    replaces_kept: bool = False


def origin_of(context: Context, group: str) -> TokenizerOrigin | None:
    """The tokenizer to load, or the one whose size to copy."""
    settings = context.config.tokenizer
    name = settings.load or settings.training.vocab_size
    if isinstance(name, int):
        return None
    return TokenizerOrigin.parse(name.replace("{language}", group), context.config.origin.root, settings.revision)


def settings_key(context: Context, group: str) -> str:
    settings = settings_by_asset(context.config)
    origin = origin_of(context, group)
    return make_key(
        TRAINED_TOKENIZER,
        settings=settings[TRAINED_TOKENIZER]["tokenizer"] | {"save": None, "load": None},
        sample=settings[SAMPLED_CORPUS]["sample"],
        origin=origin and origin.fingerprint(),
        group=group,
    )


def sample_key(context: Context, group: str) -> str:
    """A shared sample depends on every language, so a bad one blocks it."""
    raw = raw_corpus(context, context.groups[group])
    if error := next((outcome.error for outcome in raw.values() if outcome.error), None):
        raise PipelineError(error)
    keys = {language: outcome.key for language, outcome in raw.items()}
    return make_key(SAMPLED_CORPUS, raw=keys, settings=settings_by_asset(context.config)[SAMPLED_CORPUS])


def trained_place(context: Context, key: str, sample: Manifest) -> Location:
    """The pointer for these settings and this sample's content, whatever files it was drawn from."""
    content = sorted(language["key"] for language in sample["languages"].values() if language["bytes"])
    return context.project.record("trained", make_key(TRAINED_TOKENIZER, settings=key, sample=content))


def kept_places(context: Context, key: str) -> tuple[Location, Location]:
    project = context.project
    return project.record("kept", f"{project.output_id}-{key}"), project.published_tokenizers / f"kept-{key}.json"


def choose_tokenizer(context: Context, group: str) -> Choice:
    key = settings_key(context, group)
    loads = bool(context.config.tokenizer.load)
    if TRAINED_TOKENIZER in context.force and (loads or context.retrains):
        return Choice(key, reason="forced")
    kept = next((pointer for pointer in _kept_pointers(context, group, key) if pointer), None)
    if loads or not context.retrains:
        if kept is None:
            return Choice(key, reason=_why_new(context, group))
        choice = _with_files(
            context, group, Choice(key, kept, reason="" if loads else "kept: this run does not retrain")
        )
        if choice.pointer is None and not loads:
            raise PipelineError(
                "The tokenizer to keep is gone from both the cache and the output. To train a new one, run all "
                "languages without `--keep-tokenizer` or `freeze`."
            )
        return choice
    wanted = sample_key(context, group)
    if kept and kept["sample_key"] == wanted:
        return _with_files(context, group, Choice(key, kept))
    if sample := read_manifest(context.project.record("samples", wanted)):
        place = trained_place(context, key, sample)
        same = kept if kept and trained_place(context, key, kept["sample"]) == place else read_manifest(place)
        if same:
            pointer = same | sample_facts(context, group, sample)
            return _with_files(context, group, Choice(key, pointer, reason="trained before on the same sample"))
    if kept is None:
        return Choice(key, reason=_why_new(context, group))
    now = {language: context.raw[language].key for language in context.groups[group]}
    changed = [
        language for language in sorted(now | kept["raw_keys"]) if now.get(language) != kept["raw_keys"].get(language)
    ]
    reason = f"the data of {first_few(changed)} changed" if changed else _why_new(context, group)
    return Choice(key, reason=reason, replaces_kept=True)


def sample_facts(context: Context, group: str, sample: Manifest) -> Manifest:
    return {
        "sample_key": sample["key"],
        "sample": {"languages": sample["languages"]},
        "raw_keys": {language: context.raw[language].key for language in context.groups[group]},
    }


def _kept_pointers(context: Context, group: str, key: str) -> Iterator[Manifest | None]:
    yield from map(read_manifest, kept_places(context, key))
    for _, manifest in _published_versions(context, group):
        if manifest["tokenizer_origin"]["settings_key"] == key:
            yield manifest["tokenizer_origin"]


def _published_versions(context: Context, group: str) -> Iterator[tuple[Location, Manifest]]:
    for language in context.groups[group]:
        if manifest := published(context, language):
            yield context.project.output / language / manifest["version"], manifest


def _with_files(context: Context, group: str, choice: Choice) -> Choice:
    assert choice.pointer
    project, content = context.project, choice.pointer["content"]
    wanted = folder_key(content, context.config.tokenizer.save.model_dump())
    choice.pointer = {name: value for name, value in choice.pointer.items() if name != "format_version"}
    if record := read_folder(project.tokenizers / wanted):
        choice.record = record
        return choice
    folders = [
        shelf / key
        for shelf in (project.tokenizers, project.published_tokenizers)
        for key in (wanted, choice.pointer["folder"])
    ]
    for folder in [*folders, *(version / "tokenizer" for version, _ in _published_versions(context, group))]:
        if (record := read_folder(folder)) and record["content"] == content:
            choice.copy = folder, record
            choice.reason = "recovered from the output" if record["key"] == wanted else "`tokenizer.save` changed"
            return choice
    return Choice(choice.settings_key, reason="its files are missing or damaged")


def _why_new(context: Context, group: str) -> str:
    for language in context.groups[group]:
        if published(context, language):
            found = changes(context, language)
            load = context.config.tokenizer.load
            settings = found[TRAINED_TOKENIZER] + ([] if load else found[SAMPLED_CORPUS])
            return "; ".join(settings) or (f"the files of {load} changed" if load else "it is not in the cache")
    return "first build"
