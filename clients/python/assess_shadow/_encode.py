"""Python values as JSON text, so that those which are equal by value are compared as equal."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import os
import pathlib
import re
import uuid
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any

quote: Callable[[str], str] = json.encoder.encode_basestring_ascii

# Stands for the `$` of our own keys until the text is complete, so that a host's `$set` can be told from them.
OURS = f"_{os.urandom(8).hex()}"
# The key for the name of an instance's class, until it is known whether that is compared.
CLASS = f"_{os.urandom(8).hex()}"
CLASS_FIELD = re.compile(rf'"{CLASS}":("(?:[^"\\]|\\.)*+"),?')
# An object that has one such field and no other would be taken for one of our stand-ins.
STAND_IN_FIELDS = {"$set": list, "$numberDecimal": str, "$numberDouble": str, "$bytes": str}

# A key that the encoder may have made of a number, a bool or None, or that looks like one of ours.
# Ruling out most strings by their first character makes the search three times as fast.
DOUBTFUL_KEY = re.compile(
    r'"[-($0-9tfnNI](?:(?<=\()|(?<=\$)[a-zA-Z]+":|(?<=[-0-9])[0-9.e+-]*":|(?:rue|alse|ull|aN|I?nfinity)":)'
)

# `assess` rejects a line with 128 levels.
MAX_DEPTH = 120
STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")
NO_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def stand_in(value: Any) -> object:
    """What is sent for a value that JSON has no form for. An iterator is refused, as reading it would use it up."""
    if isinstance(value, decimal.Decimal):
        return {OURS + "numberDecimal": str(value)} if value.is_finite() else float(value)
    if isinstance(value, datetime.datetime) and value.utcoffset() is not None:
        return value.astimezone(datetime.UTC).isoformat()
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {OURS + "bytes": value.hex()}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (uuid.UUID, pathlib.PurePath, fractions.Fraction, complex)):
        return str(value)
    if isinstance(value, AbstractSet):
        return {OURS + "set": list(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (deque, range)):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value) if field.compare)
        return {CLASS: type(value).__name__} | {name: getattr(value, name) for name in names}
    # NumPy's arrays and numbers, and Pydantic's models.
    for method in ("tolist", "model_dump"):
        if hasattr(type(value), method):
            plain = getattr(value, method)()
            return {CLASS: type(value).__name__} | plain if isinstance(plain, dict) else plain
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")


def encode(value: object) -> str:
    try:
        text = _json(value)
    except TypeError:
        text = _json(with_text_keys(value, is_compared=False))
    return without_classes(text).replace(OURS, "$")


def without_classes(text: str) -> str:
    return CLASS_FIELD.sub("", text) if CLASS in text else text


def join_sides(old: str, new: str) -> str:
    """Classes are compared if both sides have instances, and not all are of one class."""
    both = old + new
    if CLASS in new and CLASS in old and len(set(CLASS_FIELD.findall(both))) > 1:
        return both.replace(CLASS, "$class")
    return without_classes(both)


def encode_to_compare(value: object) -> str:
    """As `encode`, but no key can be taken for another, or for a stand-in. Few values need the slow walk for that.

    The text must go through `join_sides`.
    """
    try:
        text = _json(value)
        if "{" not in text:
            return text
        if not DOUBTFUL_KEY.search(text):
            return text.replace(OURS, "$")
    except TypeError:
        pass
    return _json(with_text_keys(value, is_compared=True)).replace(OURS, "$")


def _json(value: object) -> str:
    # `json.dumps` takes longer to get this far than a small value takes to encode. The arguments: the containers that
    # are open, `default`, strings, no indent, separators, unsorted, skip no keys, allow NaN.
    # Without the first, a cycle overflows the stack of a host that has raised its recursion limit.
    parts: Callable[[object, int], Sequence[str]] = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
        {}, stand_in, quote, None, ":", ",", False, False, True
    )
    text = "".join(parts(value, 0))
    # Taking the strings out is slow, so it is done only if the brackets in them may matter.
    if len(text) > 2 * MAX_DEPTH and is_too_deep(text) and is_too_deep(STRING.sub("", text)):
        raise ValueError("it is nested too deeply")
    return text


def is_too_deep(text: str) -> bool:
    brackets = text.encode().translate(ONE_KIND_OF_BRACKET, NO_BRACKETS)
    for _ in range(MAX_DEPTH):
        if b"[]" not in brackets:
            return False
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets


def plain_key(key: object) -> str:
    return key if isinstance(key, str) else encode(key)


def distinct_key(key: object) -> str:
    """A key that is no string is its JSON in brackets, and so is a string that could be taken for one."""
    if isinstance(key, str) and not key.startswith("("):
        return key
    return f"({encode_to_compare(key).replace(CLASS, '$class')})"


def with_text_keys(value: object, is_compared: bool) -> object:
    if isinstance(value, dict):
        as_text = distinct_key if is_compared else plain_key
        fields = {as_text(key): with_text_keys(item, is_compared) for key, item in value.items()}
        if len(fields) < len(value):
            raise TypeError("two keys have the same JSON")
        if is_compared and len(fields) - (CLASS in fields) == 1:
            key, item = next(reversed(fields.items()))
            if isinstance(item, STAND_IN_FIELDS.get(key, ())):
                # Under another name, the policy's `ignore` would miss it.
                fields["(plain)"] = True
        return fields
    if isinstance(value, (list, tuple)):
        return [with_text_keys(item, is_compared) for item in value]
    if value is None or isinstance(value, (str, int, float)):
        return value
    return with_text_keys(stand_in(value), is_compared)
