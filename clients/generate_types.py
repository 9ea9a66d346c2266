"""Writes both clients' types for an assessment: `assess schema assessment | python3 clients/generate_types.py`.

With `--check` it writes nothing, and exits 1 if a file is out of date.
"""

import json
import sys
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

HERE = Path(__file__).parent
NOTICE = "Made by clients/generate_types.py from `assess schema assessment`. Do not edit."

PYTHON = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "None",
    "array": "list[{}]",
    "object": "dict[str, {}]",
    "word": "Literal[{}]",
}
TYPESCRIPT = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
    "null": "null",
    "array": "Array<{}>",
    "object": "Record<string, {}>",
    "word": "{}",
}


def spell(schema: Schema, names: dict[str, str]) -> str:
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return " | ".join(spell(choice, names) for choice in schema["anyOf"])
    if "enum" in schema:
        words = [json.dumps(word) for word in schema["enum"] if word is not None]
        choices = names["word"].format((", " if names is PYTHON else " | ").join(words))
        return f"{choices} | {names['null']}" if None in schema["enum"] else choices
    item = schema.get("items") or schema.get("additionalProperties")
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return " | ".join(names[kind].format(item and spell(item, names)) for kind in kinds)


def summary(schema: Schema) -> str:
    return " ".join(schema.get("description", "").split())


def python(types: dict[str, Schema]) -> str:
    lines = [f'"""{NOTICE}"""', "", "from __future__ import annotations", ""]
    lines.append("from typing import Literal, NotRequired, TypedDict")
    for name, schema in types.items():
        lines += ["", "", f"class {name}(TypedDict):", f'    """{summary(schema)}"""', ""]
        for key, field in schema["properties"].items():
            kind = spell(field, PYTHON)
            lines.append(f"    {key}: {kind if key in schema['required'] else f'NotRequired[{kind}]'}")
    return "\n".join(lines) + "\n"


def typescript(types: dict[str, Schema]) -> str:
    lines = [f"// {NOTICE}"]
    for name, schema in types.items():
        lines += ["", f"/** {summary(schema)} */", f"export interface {name} {{"]
        for key, field in schema["properties"].items():
            if summary(field):
                lines.append(f"  /** {summary(field).replace('*/', '* /')} */")
            lines.append(f"  {key}{'' if key in schema['required'] else '?'}: {spell(field, TYPESCRIPT)};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def main() -> None:
    root = json.load(sys.stdin)
    types = {root["title"]: root, **root["$defs"]}
    files = {"python/assess_shadow/assessment.py": python(types), "node/assessment.d.ts": typescript(types)}
    for name, text in files.items():
        if "--check" not in sys.argv:
            (HERE / name).write_text(text)
        elif (HERE / name).read_text() != text:
            sys.exit(f"{name} is out of date: assess schema assessment | python3 clients/generate_types.py")


if __name__ == "__main__":
    main()
