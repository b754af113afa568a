"""A snapshot as the trainers' lines, the blend and the card see it."""

import dataclasses
from collections.abc import Collection, Mapping

from tokenize_pipeline.config.models import Blend
from tokenize_pipeline.formats.published import Language, PackingFacts, PublishedData, Split, Token, TokenizerTraits
from tokenize_pipeline.names import PACKED_SHARDS, TRAIN
from tokenize_pipeline.packing.mixing import language_shares
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.publishing.snapshots import DataSet, member_name


def describe_data_set(published: DataSet, blend: Blend | None = None, root: str | None = None) -> list[PublishedData]:
    """One description for each vocabulary. `root` is what the output folder is to be called."""
    snapshot, blend = published.snapshot, blend or Blend()
    manifests = list(filter(None, map(published.manifest, snapshot.languages)))
    sizes = {manifest.language: manifest.splits[TRAIN].tokens for manifest in manifests if TRAIN in manifest.splits}
    # Weights do not apply while they leave a language out, as one of another config.
    has_weights = blend.weights and set(sizes) <= set(blend.weights)
    weights = blend.weights if has_weights else language_shares(sizes, None, blend.temperature)
    is_complete = len(manifests) == len(snapshot.languages) and not snapshot.missing
    return describe_versions(root or str(published.root), manifests, weights or {}, is_complete, snapshot.id)


def describe_mixtures(published: DataSet, root: str | None = None) -> list[PublishedData]:
    """One description for each."""
    snapshot, found = published.snapshot, []
    for name in snapshot.mixtures:
        if manifest := published.manifest(member_name(name)):
            [data] = describe_versions(
                root or str(published.root), [manifest], {manifest.language: 1}, False, snapshot.id
            )
            found.append(dataclasses.replace(data, mixture=name))
    return found


def describe_versions(
    root: str,
    manifests: Collection[VersionManifest],
    weights: Mapping[str, float],
    is_complete: bool = False,
    snapshot: str | None = None,
) -> list[PublishedData]:
    groups: dict[tuple[TokenizerTraits, str, str, bool], list[VersionManifest]] = {}
    for manifest in manifests:
        key = _tokenizer(manifest), manifest.tokenizer.identity, repr(manifest.frame), manifest.has_labels
        groups.setdefault(key, []).append(manifest)
    return [
        PublishedData(
            root,
            tuple(_language(manifest, weights.get(manifest.language, 0)) for manifest in group),
            tokenizer,
            max(map(_packing, group), key=lambda packing: packing.sequence_length),
            is_complete and len(groups) == 1,
            snapshot,
            has_labels,
            any(not one.chat or one.chat.tokens < one.counts.text_tokens for one in group),
        )
        for (tokenizer, _, _, has_labels), group in groups.items()
    ]


def _language(manifest: VersionManifest, weight: float) -> Language:
    splits = {
        name: Split(split.documents, split.tokens, split.rows, split.padding, split.formats)
        for name, split in manifest.splits.items()
    }
    name, tokenizer = manifest.language, f".tokenizers/{manifest.keys.trained_tokenizer}"
    weight = weight if TRAIN in splits else 0
    return Language(name, f"{name}/{manifest.version}", tokenizer, tuple(manifest.formats), splits, weight)


def _token(manifest: VersionManifest, role: str) -> Token | None:
    facts = manifest.tokenizer
    return Token(facts.role_ids[role], facts.roles[role]) if role in facts.roles else None


def _tokenizer(manifest: VersionManifest) -> TokenizerTraits:
    size = manifest.tokenizer.largest_id + 1
    return TokenizerTraits(
        size,
        manifest.tokenizer.vocab_size != size,
        manifest.id_type,
        _token(manifest, "bos_token"),
        _token(manifest, "eos_token"),
        _token(manifest, "pad_token"),
        manifest.settings[PACKED_SHARDS]["output"].get("tokenizer_name"),
    )


def _packing(manifest: VersionManifest) -> PackingFacts:
    settings, frame = manifest.packing, manifest.frame
    bos = _token(manifest, "bos_token") if frame.before else None
    eos = _token(manifest, "eos_token") if settings["add_eos"] else None
    if frame.end_of_text:
        eos = Token(frame.after[0], frame.end_of_text)
    suffix = tuple(frame.after[1 if eos else 0 :])
    return PackingFacts(settings["strategy"], settings["sequence_length"], bos, eos, suffix)
