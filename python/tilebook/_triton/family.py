"""Matches a family's steps to the kernels in its source. triton_request.cpp writes the requests."""

import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import triton.language as tl
from triton._C.libtriton import get_cache_invalidating_env_vars
from triton.runtime.jit import JITFunction

from . import adapter

Request = Mapping[str, Any]


@functools.cache
def _load(source: str, include: tuple[str, ...]) -> tuple[Any, list[str]]:
    """The module, and the files that it imported from its own folders, which no other source then shares."""
    folders = [os.path.dirname(source), *include]
    spec = importlib.util.spec_from_file_location(f"tilebook_source_{Path(source).stem}", source)
    if spec is None or spec.loader is None:
        raise ValueError("a Triton family's source is a .py file")
    before = set(sys.modules)
    sys.path[:0] = folders
    try:
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    finally:
        del sys.path[: len(folders)]
        files = {name: vars(sys.modules[name]).get("__file__") or "" for name in sys.modules.keys() - before}
        own = [name for name, file in files.items() if _is_below(file, folders)]
        for name in own:
            del sys.modules[name]
    return module, [files[name] for name in own]


def _is_below(file: str, folders: list[str]) -> bool:
    return "site-packages" not in file and any(Path(file).is_relative_to(each) for each in folders)


def kernel_of(request: Request, name: str) -> Any:
    """Without the decorators that tune it or give it heuristics."""
    kernel: Any = getattr(_load(request["source"], tuple(request["include"]))[0], name, None)
    while hasattr(kernel, "fn") and hasattr(kernel.fn, "arg_names"):
        kernel = kernel.fn
    if not hasattr(kernel, "arg_names"):
        raise ValueError(f"there is no @triton.jit function {name!r}")
    return kernel


def describe(request: Request) -> dict[str, Any]:
    keys = [adapter.identity_of(kernel_of(request, name)) for name in request.get("kernels", [])]
    variables = sorted(get_cache_invalidating_env_vars().items())
    tools = sorted((name, value) for name, value in os.environ.items() if "PTXAS" in name)
    return {
        "version": adapter.VERSION,
        "hash": hashlib.sha256(" ".join(sorted(set(keys))).encode()).hexdigest(),
        "toolchain": repr((variables, tools)),
        "files": _load(request["source"], tuple(request["include"]))[1],
    }


def constant_of(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return unquote(value["word"]) if "word" in value else tl.str_to_ty(adapter.TYPES[value["dtype"]], None)


def matched(params: list[Any], step: Request, constants: Request) -> Iterator[tuple[Any, int | None, Any]]:
    """Each parameter with the index of its argument, or else with None and its constant value."""
    passed = [param.name for param in params if not param.is_constexpr]
    if len(passed) != len(step["args"]):
        raise ValueError(
            f"{step['kernel']} has {len(passed)} parameters that are not constexpr ({', '.join(passed)}), "
            f"and the step has {len(step['args'])} args"
        )
    for param in params:
        if not param.is_constexpr:
            index = passed.index(param.name)
            yield param, index if step["args"][index] else None, None
        elif param.name in constants or param.has_default:
            yield (
                param,
                None,
                constant_of(constants[param.name]) if param.name in constants else param.default,
            )
        else:
            raise ValueError(
                f"the constexpr {param.name} of {step['kernel']} is no axis or trait, "
                "and is in neither `constants` nor `specialize`"
            )


def type_of(arg: Request) -> str:
    return "*" + adapter.TYPES[arg["pointer"]] if "pointer" in arg else adapter.TYPES[arg["number"]]


def _compile_step(kernel: JITFunction, step: Request, constants: Request, target: Any) -> tuple[bytes, Any]:
    options = {name: constant_of(constants[name]) for name in adapter.option_names(target) & constants.keys()}
    job = adapter.Job(kernel, {}, {}, {}, options, target)
    args, conditions = [], []
    for param, index, value in matched(kernel.params, step, constants):
        arg = {} if index is None else step["args"][index]
        place = (param.num,)
        if index is None or ("constant" in arg and not param.do_not_specialize and not param.annotation_type):
            job.signature[param.name], job.constants[place] = "constexpr", arg.get("constant", value)
            conditions.append(arg.get("condition"))
            continue
        job.signature[param.name] = type_of(arg)
        if "number" in arg and param.annotation_type not in ("", type_of(arg)):
            raise ValueError(
                f"{param.name} is declared {param.annotation_type}, and the step passes {arg['number']}"
            )
        args.append({"arg": index})
        hints = job.hints[place] = []
        if "divisor" in arg and not (param.do_not_specialize or param.do_not_specialize_on_alignment):
            hints.append(["tt.divisibility", arg["divisor"]])
            conditions.append(arg.get("condition"))
        if "small" in arg:
            hints.append(["tt.pointer_range", 32])
            conditions.append(arg["small"])
    compiled = job.compile()
    required = [each for each in dict.fromkeys(conditions) if each]
    return compiled.kernel, adapter.launch_of(compiled, args) | {"require": required}


def compile_variant(request: Request) -> tuple[dict[str, Any], list[bytes]]:
    variant, target = request["variant"], adapter.target_for(request["arch"])
    made = [
        _compile_step(kernel_of(request, step["kernel"]), step, variant["constants"], target)
        for step in variant["steps"]
    ]
    binaries = [binary for binary, _ in made]
    return {"launches": [launch for _, launch in made], "sizes": list(map(len, binaries))}, binaries
