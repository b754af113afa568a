"""Languages in the names of files and folders, and in a field of the records."""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tokenize_pipeline.commands.init.evidence import as_string, field_values
from tokenize_pipeline.corpus.files import Part, SourceFile
from tokenize_pipeline.corpus.patterns import escape
from tokenize_pipeline.corpus.readers.base import Bad, open_part, read_batches
from tokenize_pipeline.corpus.readers.chat_records import as_conversations
from tokenize_pipeline.corpus.streams import Unreadable
from tokenize_pipeline.names import split_named_in

_ISO_639_1 = """aa ab af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv dz ee el
en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig ii ik io is it iu ja jv ka
kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn
no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta te
tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu"""
# Nearly any three letters are the code of some language, `raw` and `web` too. These are the common ones.
_ISO_639_3 = """afr amh ara arb ben bul cat ceb ces cmn cym dan deu ell eng est eus fas fil fin fra gle glg guj hau haw
heb hin hmn hrv hun hye ibo ind isl ita jpn kan kat kaz khm kor lav lit mal mar mkd msa mya nep nld nob nor pan pol por
ron rus sin slk slv som spa sqi srp swa swe swh tam tel tgl tha tur ukr urd uzb vie xho yor yue zho zul"""
# Rarer ones that multilingual corpora have, less those that are mostly something else, such as `lua`, `min` and `war`.
_RARER = """ace acm acq aeb ajp aka als apc ars ary arz ast awa ayr azb azj bak bam bcl bel bem bho bjn bod bos bpy bre
bxr cdo che chr chv cjk ckb cos crh csb dik diq div dsb dyu dzo epo ewe fao fij fon frr fry fuv gaz gla gom grn gsw hak
hat hif hne hsb ilo jav jbo kab kac kam kas kbd kbp kea khk kik kin kir kmb kmr knc kon krc ksh kur lao lez lij lim lin
lmo ltg ltz lug luo lus lvs mai mhr mlg mlt mni mon mos mri mrj mwl myv mzn nah nds nno npi nso nus nya oci ori ory oss
pag pap pbt pcm pes plt pms pnb prs pus que quy rue sag sah san scn sco shn smo sna snd sot srd ssw szl taq tat tgk tir
tpi tsn tso tuk tum twi tyv tzm udm uig umb uzn vec vep vls wln wol wuu xal xmf ydd yid zsm zza"""
_IN_ENGLISH = """arabic bengali chinese czech danish dutch english finnish french german greek hebrew hindi hungarian
indonesian italian japanese korean norwegian persian polish portuguese romanian russian spanish swahili swedish tamil
thai turkish ukrainian urdu vietnamese"""
_CODES = "|".join(f"{_ISO_639_1} {_ISO_639_3} {_RARER}".split())
_WORDS = f"(?i:{'|'.join(_IN_ENGLISH.split())})"
_VARIANT = r"[-_](?:[A-Z]{2}|Latn|Cyrl|Arab|Deva|Han[sti]|br|cn|tw|hk|us|gb)"
_WITH_SCRIPT = r"[a-z]{3}_[A-Z][a-z]{3}"
_LANGUAGE = re.compile(rf"(?<![^\W_])(?:{_WITH_SCRIPT}|(?:{_CODES})(?:{_VARIANT})?|{_WORDS})(?![^\W_])")
# These need no other language beside them, as `ml`, `it` and `cat` do.
_UNMISTAKABLE = re.compile(
    rf"en|de|fr|es|pt|nl|ru|sv|tr|ar|hi|vi|zh|ja|ko|eng|deu|fra|spa|rus|zho|jpn|{_WORDS}|.+[-_].+"
)
_MANY_LANGUAGES = 10  # Beside this many, any name in the shape of a code is one.
_ANY_CODE = re.compile(rf"(?<![^\W_])[a-z]{{2,3}}(?:{_VARIANT})?(?![^\W_])")
_FIELD = re.compile(r"(?i)(.*\.)?(language|lang)(_?(code|id))?")
_SCANNED_BYTES = {True: 200 << 20, False: 20 << 20}  # By whether the files are local.
_SCANNED_FILES = 100


class NamedLanguage(NamedTuple):
    language: str
    depth: int
    segment: str  # A glob for that step of the path, with {language} in it.


def languages_in_names(names: list[str]) -> dict[str, NamedLanguage]:
    """For each path that names one. A name that might be another word counts only among names of other languages."""
    found: dict[str, NamedLanguage] = {}
    rows = {name: name.split("/") for name in names}
    for depth in range(max(map(len, rows.values()), default=0)):
        steps = {
            name: (row[depth], len(row) > depth + 1)
            for name, row in rows.items()
            if len(row) > depth and name not in found
        }
        named = _among({step for step, is_folder in steps.values() if is_folder}, depth, True)
        named_files = _among({step for step, is_folder in steps.values() if not is_folder}, depth, False)
        for name, (step, is_folder) in steps.items():
            if language := (named if is_folder else named_files).get(step):
                found[name] = language
    return found


def possible_languages(names: list[str], known_depths: set[int]) -> list[str]:
    """In paths that were given no language: a code, or a name in that shape where other paths have their language."""
    return sorted(
        {
            step
            for name in names
            for depth, step in enumerate([*name.split("/")[:-1], name.rpartition("/")[2].partition(".")[0]])
            if (_ANY_CODE if depth in known_depths else _LANGUAGE).fullmatch(step) and not split_named_in(step)
        }
    )


def _among(siblings: set[str], depth: int, are_folders: bool) -> dict[str, NamedLanguage]:
    by_prefix: dict[str, dict[str, re.Match[str]]] = defaultdict(dict)
    for name in siblings:
        stem_end = len(name) if are_folders or "." not in name else name.rindex(".")
        for word in _LANGUAGE.finditer(name, 0, stem_end):
            by_prefix[_general(name[: word.start()])][name] = word
    found: dict[str, NamedLanguage] = {}
    for prefix, words in sorted(by_prefix.items()):
        if len({word[0] for word in words.values()}) >= _MANY_LANGUAGES:
            rare = (word for name in siblings - set(words) for word in _ANY_CODE.finditer(name))
            words |= {word.string: word for word in rare if _general(word.string[: word.start()]) == prefix}
        languages = {word[0] for word in words.values()}
        endings = {(word[0], _general(name[word.end() :])) for name, word in words.items()}
        shared_ending = len({ending for _, ending in endings}) < len(endings)
        peers = sum(_general(name).startswith(prefix) for name in siblings)
        is_pattern = len(languages) > 1 and shared_ending and 4 * len(words) >= 3 * peers
        for name, word in words.items():
            rest = name[word.end() :]
            is_whole = bool(re.fullmatch(r"(\*\.)?", prefix)) and (not rest or (not are_folders and rest[0] == "."))
            is_declared = prefix.lower() in ("lang=", "language=") and not rest
            if name not in found and (is_pattern or is_declared or (is_whole and _UNMISTAKABLE.fullmatch(word[0]))):
                # Enough of the rest to show where the language ends.
                ending = rest and (escape(re.split(r"(?<=[.\d])", rest)[0]).rstrip("0123456789") + "*")
                found[name] = NamedLanguage(word[0], depth, f"{prefix}{{language}}{ending}")
    return found


def _general(text: str) -> str:
    """A glob in which numbers and splits may vary."""
    return re.sub(r"\d+|[^\W\d_]+", lambda word: "*" if _varies(word) else word[0], escape(text))


def _varies(word: re.Match[str]) -> bool:
    is_number = word[0].isdigit() and not word.string[: word.start()][-1:].isalpha()
    return is_number or bool(split_named_in(word[0], whole=True))


def language_field(records: list[Any]) -> str | None:
    fields = (
        name for name, values in field_values(records).items() if _FIELD.fullmatch(name) and _are_languages(values)
    )
    return next(fields, None)


def languages_in_field(files: list[SourceFile], field: str) -> tuple[list[str], bool]:
    """The field's values, or none if any is no language; and whether every record was looked at."""
    size = sum(file.entry.size * file.expansion for file in files)
    is_whole = size <= _SCANNED_BYTES[files[0].location.is_local]
    values: set[str | None] = set()
    for file in files if is_whole else files[:: -(-len(files) // _SCANNED_FILES)]:
        values.update(
            _values(file._replace(options=replace(file.options, language_field=field)), None if is_whole else 1)
        )
    return (sorted(map(str, values)) if _are_languages(list(values)) else []), is_whole


def _values(file: SourceFile, batches: int | None) -> Iterator[str | None]:
    # A run reports a file that cannot be read.
    with contextlib.suppress(Unreadable), open_part(Part(file, 0, file.entry.size), []) as source:
        for batch in itertools.islice(read_batches(source), batches):
            batch = as_conversations(batch, file.options) if file.options.messages_field else batch
            for text, value in zip(batch.texts, batch.languages or [None] * len(batch.texts), strict=True):
                if not isinstance(text, Bad):
                    yield value if isinstance(value, str) else None


def _are_languages(values: list[Any]) -> bool:
    """Rare codes pass among known ones. `Python` does not."""
    names = {"" if isinstance(value, list) else as_string(value) for value in values}
    known = {name for name in names if _LANGUAGE.fullmatch(name)}
    return 2 * len(known) > len(names) and all(
        re.fullmatch(r"[a-z]{2,3}([-_][A-Za-z]+)?", name) for name in names - known
    )
