"""Files that lie beside the data and are known by name. The rules hold in folders and in archives."""

import functools
import re

_DOCUMENTATION = re.compile(
    r"((?i:readme|licen[cs]e|copying|copyright)|(README|LICEN[CS]E|COPYING)[-_.].*|[A-Z_-]+_(README|LICEN[CS]E)"
    r"|NOTICE|AUTHORS|CITATION|CHANGELOG)"
    r"(\.(?i:txt|text|md|rst))?"
)
_CHECKSUMS = re.compile(
    r"(?i)(.*[-_.])?((md5|sha-?\d+)(sums?)?|checksums?)(\.(txt|json|csv|tsv))?|checksums?[-_.].*|(md5|sha\d+)sums?\..*"
)
_RECORDS_OF_TOOLS = re.compile(
    r"dataset_(infos?|dict)\.json|cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow"  # `datasets`; the last are left by `map`.
    r"|_(SUCCESS|FAILURE|metadata|common_metadata|committed_.*|started_.*)"  # Spark and Hadoop.
)
_FOLDERS_OF_TOOLS = ("_temporary", "_spark_metadata", "_logs", "__pycache__", "lost+found")
_TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi"}

HIDDEN = "hidden"
BOOKKEEPING = "a tool's own files"


def side_file(name: str, is_spelt: bool = False) -> str | None:
    """Why a file of this last name is no data. A source that spells the name gets any but a hidden one."""
    if _is_hidden(name):
        return HIDDEN
    if is_spelt:
        return None
    if _RECORDS_OF_TOOLS.fullmatch(name):
        return BOOKKEEPING
    if _DOCUMENTATION.fullmatch(name):
        return "a licence or documentation"
    lower = name.lower()
    return "checksums" if ("sum" in lower or "md5" in lower or "sha" in lower) and _CHECKSUMS.fullmatch(name) else None


def side_folder(name: str) -> str | None:
    return HIDDEN if _is_hidden(name) else BOOKKEEPING if name in _FOLDERS_OF_TOOLS else None


def side_member(path: str, is_spelt: bool = False) -> str | None:
    """An archive is read as a stream, so a member is judged without its neighbours."""
    folder, _, name = path.rpartition("/")
    if name == "state.json" and not is_spelt:
        return BOOKKEEPING
    return _any_side_folder(folder) or side_file(name, is_spelt)


@functools.lru_cache
def _any_side_folder(path: str) -> str | None:
    return next(filter(None, (side_folder(step) for step in path.split("/") if step not in (".", ".."))), None)


def table_format(folder: str) -> str | None:
    """The kind of table whose log has this name."""
    return _TABLE_FORMATS.get(folder)


def table_refusal(format: str) -> str:
    return (
        f"{'an' if format[0] in 'AEIOU' else 'a'} {format} table, whose files also keep deleted and replaced rows. "
        "Export its live rows to plain Parquet files in another folder, and read those"
    )


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "~$"))
