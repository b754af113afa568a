"""Small files that stand in for data that was never fetched."""

import re

LONGEST_POINTER = 1024
LFS_POINTER_SIZES = range(126, 142)
_POINTERS = {
    rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n": ("a Git LFS pointer", "Run `git lfs pull`"),
    rb"# xet version \d": ("a Xet pointer", "Download the file itself"),
    rb"(\.\./)*(\.git)?/annex/objects/\S+\s*\Z": ("a git-annex pointer", "Run `git annex get`"),
    rb"(\.\./)+blobs/[0-9a-f]{40,64}\s*\Z": ("a pointer into the Hub's cache", "Copy the folder again with `cp -rL`"),
    rb"outs:\r?\n- md5: [0-9a-f]{32}": ("a DVC pointer", "Run `dvc pull`, and exclude the .dvc files"),
}
_ANY = re.compile(b"|".join(_POINTERS))


def pointer_fault(content: bytes) -> str | None:
    if len(content) > LONGEST_POINTER or not _ANY.match(content):
        return None
    what, remedy = next(found for start, found in _POINTERS.items() if re.match(start, content))
    return f"it is {what}, not the data. {remedy}"
