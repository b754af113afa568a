"""What the search of one language found, as a plan needs to know it."""

from dataclasses import dataclass

from tokenize_pipeline.publishing.snapshots import Member
from tokenize_pipeline.steps.raw_corpus.search import Search
from tokenize_pipeline.steps.raw_corpus.step import RawCorpus
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.store.manifests import read_manifest


@dataclass(frozen=True)
class Findings:
    digest: str  # Of the matches. Empty if there are none.
    texts: int
    common_runs: int


def cached_findings(run: Run, search_key: str) -> Findings | None:
    return read_manifest(Findings, run.project.manifest("matches", search_key))


def known_matches(run: Run, raw: RawCorpus) -> str | None:
    """Their digest. None if the language has yet to be searched."""
    if raw.search is None:
        return ""
    found = cached_findings(run, raw.search.key)
    return found.digest if found else None


def may_be_contaminated(run: Run, search: Search | None, language: str, member: Member) -> bool:
    """Whether a version that the run leaves as it is may lack a match. `search` is that of any language of the run."""
    if search is None or search.against.settings.action != "drop":
        return False
    found = cached_findings(run, search.against.search_key(member.raw_key))
    manifest = run.published.versions(language).manifest(member.version)
    return not (found and manifest and found.digest == manifest.keys.matches)
