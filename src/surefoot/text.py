"""Encodings: reading text files as people save them, and making any text fit UTF-8."""

import codecs
import logging
import os
import re
from pathlib import Path
from typing import NamedTuple

from surefoot.errors import SurefootError

__all__ = ["read_text"]

_SAMPLE = 65_536
_AS_LIKELY = 0.4  # Windows-1252 is much the commonest, so it wins if it comes this near to the best guess.


class Decoded(NamedTuple):
    """A file's text, and its encoding."""

    text: str
    encoding: str
    guessed: bool = False

    @property
    def assumption(self) -> str:
        """What a reader should know if the encoding was guessed."""
        return f"it is not in UTF-8, and is assumed to be in {self.encoding}" if self.guessed else ""


def path_of(given: object) -> Path:
    """A path from what a user gave.

    An empty one, as an unset variable gives, must not come to mean the current folder.
    """
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise SurefootError(f"{given!r:.80} is not a path. Give that of a file or a folder.")
    return Path(text)


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file, with its line ends as they are. If it is not in Unicode, a warning names the guess."""
    file = path_of(path)
    try:
        found = decoded(file.read_bytes())
    except OSError as error:
        raise SurefootError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except SurefootError as error:
        raise SurefootError(f"Cannot read {path}: {error}") from None
    if found.guessed:
        logging.getLogger("surefoot").warning("%s: %s.", path, found.assumption)
    return found.text


def decode(data: bytes) -> str:
    return decoded(data).text


def decoded(data: bytes, legacy: str | None = None) -> Decoded:
    """The text in `data`, less any byte-order mark. `legacy` names the encoding of text that is not in Unicode."""
    found = encoding_of(data)
    if found is None:
        raise SurefootError("it is not text. Save it as plain text in UTF-8.")
    is_unicode = found.startswith("utf")
    encoding = found if is_unicode else legacy or found
    try:
        return Decoded(data.decode(encoding).removeprefix("\ufeff"), encoding, not is_unicode and not legacy)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise SurefootError(f"line {line} is damaged, or is not in {encoding}. Save the file as UTF-8.") from None


def encoding_of(data: bytes) -> str | None:
    """The encoding of some bytes. None if it is no text at all.

    chardet is not asked about UTF-8, whole or damaged: it takes a log with colours for binary, and one bad byte for
    another encoding. It is shown only the words with accents, which a table's figures would drown.
    """
    evidence = data[:_SAMPLE]
    try:
        data.decode()
        if evidence.count(0) <= len(evidence) / 10:  # Exports do leave a stray NUL in text.
            return "utf-8"
    except UnicodeDecodeError as error:
        if b"\0" not in evidence and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            words = re.split(rb"[\0-/;]+", data[max(0, error.start - _SAMPLE) : error.start + 4 * _SAMPLE])
            evidence = b" ".join(word for word in dict.fromkeys(words) if not word.isascii())
            letters = [letter for letter in evidence.decode(errors="replace") if not letter.isascii()]
            if letters.count("\ufffd") < len(letters) / 2:
                return "utf-8"
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    guesses = chardet.detect_all(evidence, True, encoding_era=era, prefer_superset=True, compat_names=False)
    likely = [guess["encoding"] for guess in guesses if guess["confidence"] >= _AS_LIKELY * guesses[0]["confidence"]]
    return "cp1252" if "cp1252" in likely else likely[0]  # chardet has no option to prefer one.


def encoding_notes(found: Decoded) -> list[str]:
    return [f"{found.assumption}; if letters look wrong, give the setting `encoding`"] if found.guessed else []


def encodable(text: str) -> str:
    """The text with "?" for each lone surrogate, which has no UTF-8 form. A file's name may hold some."""
    return text.encode(errors="replace").decode()
