"""GPT-2's alphabet: a printable byte stands for itself, and the others are numbered from U+0100."""

_UNPRINTABLE = [byte for byte in range(256) if not chr(byte).isprintable() or byte == 32]
_CHARACTERS = {byte: 256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte for byte in range(256)}
_BYTES = {character: byte for byte, character in _CHARACTERS.items()}

ALPHABET = sorted(map(chr, _BYTES))


def to_token(content: bytes) -> str:
    return content.decode("latin-1").translate(_CHARACTERS)


def to_bytes(token: str) -> bytes:
    return token.translate(_BYTES).encode("latin-1")
