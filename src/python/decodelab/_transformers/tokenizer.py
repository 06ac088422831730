"""Tokenizers of transformers: their files, and the bytes of their tokens."""

import hashlib
import re
import tempfile
from pathlib import Path
from typing import Any

import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from .. import _in_memory
from .._errors import UserError
from .folders import linked
from .loading import refusing

_VOCABULARY_FILES = ("tokenizer.json", "vocab.json", "merges.txt")
_BYTE_OF_LETTER = {letter: byte for byte, letter in bytes_to_unicode().items()}
_MOST_TOKEN_ID = 1 << 22
_PROBE = "the quick brown fox, 12 and\nnaïve 日本"


def _saved_files(tokenizer: Any) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def save_tokenizer(name: str) -> dict[str, str]:
    """Our own tokenizer gets the vocabulary only if the files say all that this one does."""
    tokenizer = _in_memory.find(name).tokenizer
    files = _saved_files(tokenizer)
    is_plain = hasattr(tokenizer, "backend_tokenizer")
    if not is_plain or not type(tokenizer).__module__.startswith("transformers."):
        files = {file: data for file, data in files.items() if file not in _VOCABULARY_FILES}
    texts = (file for file in files if file.endswith((".json", ".jinja")))
    return {"tokenizer_config.json": "{}"} | {file: files[file].decode() for file in texts}


def _spelled_bytes(spelling: str) -> bytes | None:
    """Of a token that is not whole characters."""
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", spelling):
        return bytes.fromhex(byte[1])
    if len(spelling) == 1 and 0x80 <= ord(spelling) <= 0xFF:
        return spelling.encode("latin-1")
    if all(letter in _BYTE_OF_LETTER for letter in spelling):
        return bytes(_BYTE_OF_LETTER[letter] for letter in spelling)
    return None


def _is_character(piece: bytes) -> bool:
    return len(piece) == 1 and (piece == b"\n" or b"!" <= piece <= b"~")


class ForeignTokenizer:
    """As model/tokenizer/tokenizer.h describes it."""

    def __init__(self, tokenizer: Any, name: str) -> None:
        self._tokenizer = tokenizer
        self._name = name
        model = getattr(getattr(tokenizer, "backend_tokenizer", None), "model", None)
        if getattr(model, "dropout", None):
            raise UserError(
                f"the tokenizer of {name} splits text at random; set its dropout to null"
            )
        self.added = sorted({*tokenizer.get_added_vocab().values(), *tokenizer.all_special_ids})
        self.bos_token, self.eos_token = tokenizer.bos_token_id, tokenizer.eos_token_id
        probe = self._ids(_PROBE)
        if not set(probe) - set(self.added):
            raise UserError(f"{name} has no vocabulary; save the tokenizer there again")
        self.pieces = self._bytes_of_tokens(anchor=self._ids("the")[-1])
        characters = sorted(piece.decode() for piece in set(self.pieces) if _is_character(piece))
        self._anchors = sorted(characters, key=str.isalnum)

        joined = b"".join(self.pieces[token] for token in probe).decode(errors="replace")
        self.strips_first_space = joined != self._text(probe)
        if joined.removeprefix(" ") != self._text(probe).removeprefix(" "):
            raise UserError(
                f"the text of {name}'s tokens depends on the tokens after them, which is not "
                "implemented"
            )
        with_special = tokenizer.encode(_PROBE)
        start = next(at for at in range(len(with_special)) if with_special[at] == probe[0])
        self.start_tokens = with_special[:start]
        behaviour = self.pieces, self.added, self.start_tokens, probe, type(tokenizer).__name__
        self.hash = hashlib.sha256(ascii(behaviour).encode()).hexdigest()

    def encode(self, data: bytes, is_continuation: bool) -> list[int]:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            raise UserError(f"the tokenizer of {self._name} takes only UTF-8") from None
        return self._continuation(text) if is_continuation else self._ids(text)

    def _continuation(self, text: str) -> list[int]:
        """A text gets a space before it, unless it follows a character that it does not join."""
        for anchor in self._anchors:
            before, ids = self._ids(anchor), self._ids(anchor + text)
            own = ids[len(before) :]
            gains_space = own and self.pieces[own[0]].startswith(b" ") and not text[0].isspace()
            if ids[: len(before)] == before and not gains_space:
                return own
        raise UserError(
            f"the tokenizer of {self._name} cannot spell {text!r:.100} without a space before it"
        )

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _text(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def _bytes_of_tokens(self, anchor: int) -> list[bytes]:
        """Each is decoded after another, since a first token loses its space."""
        spellings = {token: text for text, token in self._tokenizer.get_vocab().items()}
        if max(spellings) > _MOST_TOKEN_ID:
            raise UserError(f"{self._name}: the token id {max(spellings)} is out of range")
        before = self._text([anchor])
        pieces = [b""] * (max(spellings) + 1)
        for token, spelling in spellings.items():
            text = self._text([anchor, token]).removeprefix(before)
            is_partial = "\ufffd" in text or not text
            pieces[token] = (_spelled_bytes(spelling) if is_partial else None) or text.encode()
        return pieces


def open_tokenizer(place: str) -> ForeignTokenizer:
    """`place` is a folder, or a model in memory."""
    with refusing(f"the tokenizer of {place}"):
        if place.startswith(_in_memory.PREFIX):
            given = _in_memory.find(place)
            return ForeignTokenizer(given.tokenizer, given.name)
        with linked(place) as folder:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, local_files_only=True, trust_remote_code=False
            )
        return ForeignTokenizer(tokenizer, place)
