"""Runs the sample inputs of PyTorch's operator database through PyTorch and taper, and compares
values, dtypes, shapes and gradients.

    op_db.py [-v] [OPERATOR ...]
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import differences
import operators
import torch
from binding import Inexpressible, call, taper, to_taper, to_torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

FEWEST_OPERATORS = 180
DTYPES = [
    getattr(torch, name)
    for name in "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128".split()
]
SEED = 42  # The database's random operators set this one.


class Mismatch(Exception):
    """`part` is what differs: a dtype, a shape, values or a gradient, or that taper refuses."""

    def __init__(self, part: str, detail: object, actual: Any = None, expected: Any = None) -> None:
        super().__init__(f"{part}: {detail}")
        self.part, self.actual, self.expected = part, actual, expected


@dataclass
class Outcome:
    outputs: list[Any]
    gradients: list[torch.Tensor | None]


def tensors_in(arguments: Any, kind: type) -> list[Any]:
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, kind)]


def cotangent(y: torch.Tensor) -> torch.Tensor:
    """Fixed weights that every dtype holds exactly."""
    parts = torch.randint(-16, 17, (2, *y.shape), generator=torch.Generator().manual_seed(0)) / 16
    return (torch.complex(*parts) if y.is_complex() else parts[0]).to(y.dtype)


def run_torch(function: Any, arguments: Any, in_place: bool) -> Outcome:
    """`gradients` is empty if PyTorch has none for this call."""
    args, kwargs = arguments
    leaves = [x for x in tensors_in(arguments, torch.Tensor) if x.requires_grad]
    torch.manual_seed(SEED)
    outputs = tree_leaves(function(args[0].clone() if in_place else args[0], *args[1:], **kwargs))
    ys = [y for y in tensors_in(outputs, torch.Tensor) if y.grad_fn]
    try:
        return Outcome(outputs, list(torch.autograd.grad(ys, leaves, [*map(cotangent, ys)], allow_unused=True)))
    except RuntimeError:
        return Outcome(outputs, [])


def run_taper(function: Any, arguments: Any, in_place: bool, expected: Outcome) -> Outcome:
    args, kwargs = ours = tree_map_only(torch.Tensor, to_taper, arguments)
    leaves = [x for x in tensors_in(ours, taper.Tensor) if call("tensor_requires_grad", x)]
    call("taper_manual_seed", SEED)
    first = call("tensor_clone", args[0]) if in_place else args[0]
    outputs = tree_leaves(function(first, *args[1:], **kwargs))
    values = tree_map_only(taper.Tensor, to_torch, outputs)
    pairs = [(y, model) for y, model in zip(outputs, expected.outputs) if getattr(model, "grad_fn", None)]
    if not expected.gradients or any(y.shape != model.shape for y, model in pairs):
        return Outcome(values, [])
    pairs = [(y, model) for y, model in pairs if call("tensor_requires_grad", y)]
    if not pairs:
        return Outcome(values, [None] * len(leaves))
    weights = [to_taper(cotangent(model)) for _, model in pairs]
    gradients = call("autograd_grad", [y for y, _ in pairs], leaves, grad_outputs=weights, allow_unused=True)
    return Outcome(values, tree_map_only(taper.Tensor, to_torch, gradients))


def widened(value: Any) -> Any:
    """A tensor or a dtype in float64 or complex128, if it is not exact."""
    dtype = value.dtype if isinstance(value, torch.Tensor) else value
    if not isinstance(dtype, torch.dtype) or not (dtype.is_floating_point or dtype.is_complex):
        return value
    wide = torch.promote_types(dtype, torch.float64)
    return wide if value is dtype else value.detach().to(wide).requires_grad_(value.requires_grad)


def agree(actual: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype, part: str) -> torch.Tensor:
    """Elementwise, with the tolerances of torch.testing.assert_close for `dtype`."""
    if not (actual.is_floating_point() or actual.is_complex()):
        return actual == expected
    rtol, atol = torch.testing._comparison.default_tolerances(dtype)
    actual, expected = widened(actual), widened(expected.detach())
    if part == "gradient" and dtype.itemsize == 2 and expected.numel():
        # On both sides it is a sum of terms that were each rounded to 16 bits, and may cancel.
        atol += rtol * expected.abs().nan_to_num(0, 0).max().item()
    return torch.isclose(actual, expected, rtol, atol, equal_nan=True)


def compare(part: str, actual: Any, expected: Any, precise: Any, narrowest: Any) -> None:
    """Where PyTorch's own rounding is the larger, agreeing with its result in float64 will do."""
    if not isinstance(expected, torch.Tensor):
        if actual != expected:
            raise Mismatch(part, f"{actual}, not {expected}")
        return
    if actual.shape != expected.shape:
        raise Mismatch("shape", f"{list(actual.shape)}, not {list(expected.shape)}")
    if actual.dtype != expected.dtype:
        raise Mismatch("dtype", f"{actual.dtype}, not {expected.dtype}")
    dtype = narrowest(expected.dtype)
    right = agree(actual, expected, dtype, part)
    if not right.all() and (better := precise()) is not None and better.shape == actual.shape:
        right |= agree(actual, better.to(actual.dtype), dtype, part)
    if not right.all():
        ours, theirs = actual[~right], expected.detach()[~right]
        raise Mismatch(part, f"{len(ours)} of {right.numel()}: {ours[:3].tolist()}, not {theirs[:3].tolist()}", actual, expected.detach())


def check(op: Any, theirs: Any, ours: Any, arguments: Any, expected: Outcome, in_place: bool) -> None:
    def precise(part: str, i: int) -> Any:
        try:
            return getattr(run_torch(theirs, tree_map(widened, arguments), in_place), part)[i]
        except (RuntimeError, IndexError):
            return None

    def narrowest(dtype: torch.dtype) -> torch.dtype:
        dtypes = [dtype] + [x.dtype for x in tensors_in(expected.outputs, torch.Tensor)]
        return max(dtypes, key=lambda d: torch.finfo(d).eps if d.is_floating_point or d.is_complex else 0)

    try:
        actual = run_taper(ours, arguments, in_place, expected)
    except taper.Error as error:
        raise Mismatch("refusal", error) from None
    if len(actual.outputs) != len(expected.outputs) and "max_pool" not in op.name:
        raise Mismatch("shape", f"{len(actual.outputs)} results, not {len(expected.outputs)}")
    for i, (y, model) in enumerate(zip(actual.outputs, expected.outputs)):
        if "empty" in op.name:  # Its values are not set.
            y, model = torch.zeros_like(y), torch.zeros_like(model)
        compare("values", y, model, lambda i=i: precise("outputs", i), narrowest)
    for i, (grad, model) in enumerate(zip(actual.gradients, expected.gradients)):
        if grad is not None or model is not None:  # No gradient is as good as zeros.
            grad, model = (torch.zeros_like(model) if grad is None else grad), (torch.zeros_like(grad) if model is None else model)
            compare("gradient", grad, model, lambda i=i: precise("gradients", i), narrowest)


@dataclass
class Report:
    name: str
    compared: int = 0
    gradients: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    excused: Counter[str] = field(default_factory=Counter)
    mismatches: list[str] = field(default_factory=list)


def samples_of(op: Any, thorough: bool) -> Iterator[tuple[Any, Any]]:
    for dtype in DTYPES:
        if dtype in op.supported_dtypes("cpu"):
            differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu") and (dtype.is_floating_point or dtype.is_complex)
            for sample in (op.reference_inputs if thorough else op.sample_inputs)("cpu", dtype, requires_grad=differentiable):
                yield dtype, ((sample.input, *sample.args), sample.kwargs)


def describe(arguments: Any) -> str:
    args, kwargs = tree_map_only(torch.Tensor, lambda x: f"{str(x.dtype)[6:]}{list(x.shape)}", arguments)
    return ", ".join([*map(str, args), *(f"{name}={value}" for name, value in kwargs.items())])


def run_operator(job: tuple[int, bool]) -> Report:
    op = op_db[job[0]]
    report = Report(op.full_name)
    # The database's rand_like calls randn_like.
    function = torch.rand_like if op.name == "rand_like" else op.op
    forms = [(function or op.inplace_variant, operators.find(op), op.op is None)]
    if op.op and op.inplace_variant and (in_place_form := operators.find(op, in_place=True)):
        forms.append((op.inplace_variant, in_place_form, True))
    for dtype, arguments in samples_of(op, job[1]):
        for theirs, ours, in_place in forms:
            try:
                expected = run_torch(theirs, arguments, in_place)
            except (RuntimeError, TypeError, AttributeError, IndexError, ValueError):
                if not in_place:  # Most samples are not meant for the in-place form.
                    report.skipped["PyTorch refuses it"] += 1
                continue
            try:
                with taper.scope():
                    check(op, theirs, ours, arguments, expected, in_place)
            except Inexpressible as reason:
                report.skipped[str(reason)] += 1
                continue
            except LookupError:
                report.skipped["no in-place form"] += 1
                continue
            except Mismatch as mismatch:
                if difference := differences.excuse(op.full_name, *arguments, mismatch):
                    report.excused[difference] += 1
                    continue
                report.mismatches.append(f"{op.full_name}{'_' * in_place}({describe(arguments)}) in {dtype}: {mismatch}")
            report.compared += 1
            report.gradients += bool(expected.gradients)
    return report


def summarise(reports: list[Report], missing: list[str], verbose: bool) -> None:
    for report in reports:
        for line in report.mismatches[: None if verbose else 3]:
            print("MISMATCH", line)
        for reason, count in report.skipped.items() if verbose else ():
            print(f"skipped {count} of {report.name}: {reason}")
    if verbose:
        print("missing:", *missing)
    excused = sum((report.excused for report in reports), Counter[str]())
    for difference, count in excused.most_common():
        print(f"{count:7} samples show a listed difference: {difference}")
    run = sum(report.compared > 0 for report in reports)
    print(f"Operators of PyTorch {torch.__version__}: {run} run, {len(reports) - run} skipped, {len(missing)} missing")
    print(
        f"Samples: {sum(report.compared for report in reports)} compared "
        f"({sum(report.gradients for report in reports)} with gradients), "
        f"{sum(report.skipped.total() for report in reports)} skipped, {excused.total()} with a listed difference, "
        f"{sum(len(report.mismatches) for report in reports)} mismatched"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="only these")
    parser.add_argument("-v", "--verbose", action="store_true", help="list all that is skipped, missing or mismatched")
    parser.add_argument("--thorough", action="store_true", help="the larger set of reference inputs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    call("taper_set_num_threads", 1)

    wanted = [i for i, op in enumerate(op_db) if not options.operators or {op.name, op.full_name} & {*options.operators}]
    jobs = [(i, options.thorough) for i in wanted if operators.find(op_db[i])]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("fork")) as pool:
        reports = list(pool.map(run_operator, jobs))
    summarise(reports, [op_db[i].full_name for i in wanted if not operators.find(op_db[i])], options.verbose)
    enough = sum(report.compared > 0 for report in reports) >= (1 if options.operators else FEWEST_OPERATORS)
    return 0 if enough and not any(report.mismatches for report in reports) else 1


if __name__ == "__main__":
    sys.exit(main())
