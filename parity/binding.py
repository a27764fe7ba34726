"""Calls any function of taper's headers with PyTorch's tensors, numbers and keyword arguments."""

from __future__ import annotations

import ctypes
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "python"))
import taper as taper  # noqa: E402


class Inexpressible(Exception):
    """The call has an argument that the function in C lacks."""


# ---- Reading the headers ----

HEADERS = "".join(path.read_text() for path in sorted((ROOT / "include/taper").glob("*.h")))
HEADERS = re.sub(r"/\*.*?\*/|\\\n|^#ifdef __cplusplus\n.*?^#e\w+", "", HEADERS, flags=re.S | re.M)
OPTIONS = dict(re.findall(r"^#define (\w+)_FIELDS\(FIELD\)(.*)", HEADERS, re.M))
HEADERS = re.sub(r"^#.*", "", HEADERS, flags=re.M)
ENUMS = {
    name: re.findall(r"\w+", body)
    for body, name in re.findall(r"typedef enum \{([^}]*)\} (\w+);", HEADERS)
}
STRUCTS = OPTIONS | {
    name: body for body, name in re.findall(r"typedef struct [\w ]*\{([^}]*)\} (\w+);", HEADERS)
}
FUNCTIONS = {
    name: (result.strip(), parameters)
    for result, name, parameters in re.findall(r"^(\w[\w ]*[ *])(\w+)\(([^;{]*)\);", HEADERS, re.M)
}
DEFAULTS = {
    result: name
    for name, (result, _) in FUNCTIONS.items()
    if result.endswith("Options") and name.startswith("taper_")
}
MAX_DIMS = 12


class Complex(ctypes.Structure):
    """Passed in the same registers as `double _Complex`."""

    _fields_ = [("real", ctypes.c_double), ("imag", ctypes.c_double)]


PLAIN: dict[str, Any] = {
    "void": None,
    "bool": ctypes.c_bool,
    "char": ctypes.c_char,
    "int": ctypes.c_int,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "double": ctypes.c_double,
    "double _Complex": Complex,
    "char *": ctypes.c_char_p,
    "double []": ctypes.c_double * 2,
    "int64_t []": ctypes.c_int64 * MAX_DIMS,
}


def declarations(text: str) -> Iterator[tuple[str, str]]:
    """The names and types in "int a, *b; bool c"."""
    for line in re.sub(r"\bconst\b|\bvoid$", "", text).split(";"):
        if match := re.match(r"\s*(double _Complex|\w+)(.*)", line, re.S):
            for declarator in match[2].split(","):
                suffix = "*" * declarator.count("*") + "[]" * declarator.count("[")
                yield re.findall(r"\w+", declarator)[0], f"{match[1]} {suffix}".strip()


@cache
def fields(struct: str) -> dict[str, str]:
    text = STRUCTS[struct]
    if struct in OPTIONS:
        # To ctypes, a pointer to a function is a pointer like any other.
        text = re.sub(r"\w+ \**\(\*\)\([^)]*\)", "void *", text)
        listed = re.findall(r"FIELD\(([^,[]+)(\[\d+\])?,\s+(\w+),", text)
        text = "".join(f"{kind} {name}{array};" for kind, array, name in listed) + "char end"
    return dict(declarations(text))


@cache
def ctype(kind: str) -> Any:
    if kind in PLAIN:
        return PLAIN[kind]
    if kind in STRUCTS:
        members = [(name, ctype(member)) for name, member in fields(kind).items()]
        return type(kind, (ctypes.Structure,), {"_fields_": members})
    return ctypes.c_int if kind in ENUMS else ctypes.c_void_p


@cache
def declare(name: str) -> tuple[Any, str, list[str]]:
    result, parameters = FUNCTIONS[name]
    result = result.replace("const ", "")
    kinds = [kind for _, kind in declarations(parameters.replace(",", ";"))]
    function = taper.lib[name]
    function.restype, function.argtypes = ctype(result), [ctype(kind) for kind in kinds]
    return function, result, kinds


# ---- Converting values ----

TENSOR_NONE = 1
WRAPPERS = {bool: "bool", int: "int", float: "float", complex: "complex"}


def operand(value: object) -> int | None:
    if isinstance(value, taper.Tensor):
        return taper.Tensor.from_param(value).value  # type: ignore[union-attr]
    if type(value) not in WRAPPERS:
        raise Inexpressible(f"{type(value).__name__} for a tensor")
    function, _, (kind,) = declare("tensor_wrap_" + WRAPPERS[type(value)])
    pointer: int = function(to_c(kind, value))
    return pointer


def enumerator(kind: str, value: object) -> int:
    name = str(value).removeprefix("torch.").removesuffix("_format")
    for number, candidate in enumerate(ENUMS[kind]):
        spelled = (
            call("dtype_name", number)
            if kind == "DType" and number
            else candidate.partition("_")[2].lower()
        )
        if spelled == name:
            return number
    raise Inexpressible(name)


def to_c(kind: str, value: Any) -> Any:
    if isinstance(value, ctypes.Structure | ctypes.Array):
        return value
    if kind == "Tensor *":
        return TENSOR_NONE if value is None else operand(value)
    if kind == "TensorList":
        items = (ctypes.c_void_p * len(value))(*[to_c("Tensor *", item) for item in value])
        return declare("tensor_list")[0](items, len(value))
    if kind == "Shape":
        sizes = [value] if isinstance(value, int) else list(value)
        if len(sizes) > MAX_DIMS:
            raise Inexpressible(f"more than {MAX_DIMS} dimensions")
        return ctype(kind)(len(sizes), ctype("int64_t []")(*sizes))
    if kind in ("Device", "char *"):
        return call("device_parse", str(value)) if kind == "Device" else value.encode()
    if kind in ENUMS:
        return value if isinstance(value, int) else enumerator(kind, value)
    if kind == "double _Complex":
        return Complex(value.real, value.imag)
    if not isinstance(value, float | int if kind == "double" else int):
        raise Inexpressible(f"{type(value).__name__} for {kind}")
    return value


def options(kind: str, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Positional options take the fields in order, and a `dim` that is a list goes to `dims`."""
    members = fields(kind)
    order = [name for name in members if name != "end" and (name != "dims" or "dim" not in members)]
    if len(positional) > len(order):
        raise Inexpressible("more positional arguments")
    result = declare(DEFAULTS[kind])[0]()
    for name, value in (dict(zip(order, positional)) | keywords).items():
        if name == "dim" and isinstance(value, tuple | list):
            name = "dims"
        if name in members and value is not None:
            setattr(result, name, to_c(members[name], value))
        elif value is not None and value is not False:
            raise Inexpressible(f"{name}=")
    return result


def from_c(kind: str, value: Any) -> Any:
    if kind == "Tensor *":
        return None if value == TENSOR_NONE else taper.Tensor(value)
    if kind == "TensorList":
        items = (ctypes.c_void_p * value.count).from_address(value.items)
        return [from_c("Tensor *", item) for item in items]
    if kind in STRUCTS and set(fields(kind).values()) == {"Tensor *"}:
        parts = [from_c("Tensor *", getattr(value, name)) for name in fields(kind)]
        return [part for part in parts if part is not None]
    return value.decode() if isinstance(value, bytes) else value


def call(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """A parameter may be given by its name in the header. Raises taper.Error if the call fails."""
    function, result, kinds = declare(name)
    has_options = bool(kinds) and kinds[-1] in DEFAULTS
    count = len(kinds) - has_options
    names = [name for name, _ in declarations(FUNCTIONS[name][1].replace(",", ";"))]
    if missing := [name for name in names[len(arguments) : count] if name not in keywords]:
        raise Inexpressible(f"no {missing[0]}")
    arguments += tuple(keywords.pop(name) for name in names[len(arguments) : count])
    keywords = {name: value for name, value in keywords.items() if has_options or value}
    if not has_options and (len(arguments) > count or keywords):
        raise Inexpressible(f"{next(iter(keywords))}=" if keywords else "more positional arguments")
    with taper.scope():
        values = [to_c(kind, value) for kind, value in zip(kinds[:count], arguments)]
        if has_options:
            values.append(options(kinds[-1], arguments[count:], keywords))
        returned = function(*values)
        taper.check()
        return from_c(result, returned)


def named_tensors(name: str, module: int) -> dict[str, taper.Tensor]:
    """What module_state_dict or a function like it gives, whose names live only with the scope."""
    with taper.scope():
        named = declare(name)[0](module)
        taper.check()
        paths = (ctypes.c_char_p * named.tensors.count).from_address(named.names)
        return {path.decode(): x for path, x in zip(paths, from_c("TensorList", named.tensors))}


def seed_both(seed: int) -> None:
    torch.manual_seed(seed)
    call("taper_manual_seed", seed)


def to_taper(x: torch.Tensor) -> taper.Tensor:
    """A leaf with the values, strides and offset of x, in memory of its own."""
    if x.ndim > MAX_DIMS or x.layout != torch.strided or x.dtype == torch.complex32:
        raise Inexpressible(
            f"more than {MAX_DIMS} dimensions" if x.ndim > MAX_DIMS else "complex32 or sparse"
        )
    plain = x.detach().resolve_conj().resolve_neg()
    memory = taper.from_dlpack(plain.new_empty(0).set_(plain.untyped_storage().clone()))
    view = call(
        "tensor_as_strided",
        memory,
        plain.shape,
        plain.stride(),
        plain.storage_offset() * bool(plain.numel()),
    )
    leaf: taper.Tensor = call("tensor_requires_grad_", view.detach(), x.requires_grad)
    return leaf


def to_torch(x: taper.Tensor) -> torch.Tensor:
    return torch.from_dlpack(x.detach())
