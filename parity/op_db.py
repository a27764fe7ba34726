"""Runs the sample inputs of PyTorch's operator database through PyTorch and taper, and compares
values, dtypes, shapes and gradients.

    op_db.py [-v] [OPERATOR ...]
"""

from __future__ import annotations

import argparse
import contextlib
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
from binding import ENUMS, ROOT, Inexpressible, call, taper, to_taper, to_torch
from torch.testing._internal.common_device_type import toleranceOverride
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

FEWEST_OPERATORS = 180
DTYPES = [getattr(torch, call("dtype_name", n)) for n in range(1, len(ENUMS["DType"]))]
SEED = 42  # The database's random operators set this one.


class Mismatch(Exception):
    """`part` is what differs: a dtype, a shape, values or a gradient, or that taper refuses."""

    def __init__(self, part: str, detail: object, actual: Any = None, expected: Any = None) -> None:
        super().__init__(f"{part}: {detail}")
        self.part, self.actual, self.expected = part, actual, expected


@dataclass
class Outcome:
    values: list[Any]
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
        return Outcome(
            outputs, list(torch.autograd.grad(ys, leaves, [*map(cotangent, ys)], allow_unused=True))
        )
    except RuntimeError:
        return Outcome(outputs, [])


def run_taper(function: Any, arguments: Any, in_place: bool, expected: Outcome) -> Outcome:
    args, kwargs = ours = tree_map_only(torch.Tensor, to_taper, arguments)
    leaves = [x for x in tensors_in(ours, taper.Tensor) if call("tensor_requires_grad", x)]
    call("taper_manual_seed", SEED)
    first = call("tensor_clone", args[0]) if in_place else args[0]
    outputs = tree_leaves(function(first, *args[1:], **kwargs))
    values = tree_map_only(taper.Tensor, to_torch, outputs)
    pairs = [
        (y, model) for y, model in zip(outputs, expected.values) if getattr(model, "grad_fn", None)
    ]
    if not expected.gradients or any(y.shape != model.shape for y, model in pairs):
        return Outcome(values, [])
    pairs = [(y, model) for y, model in pairs if call("tensor_requires_grad", y)]
    if not pairs:
        return Outcome(values, [None] * len(leaves))
    weights = [to_taper(cotangent(model)) for _, model in pairs]
    gradients = call(
        "autograd_grad", [y for y, _ in pairs], leaves, grad_outputs=weights, allow_unused=True
    )
    return Outcome(values, tree_map_only(taper.Tensor, to_torch, gradients))


def widened(value: Any) -> Any:
    """A tensor or a dtype in float64 or complex128, if it is not exact."""
    dtype = value.dtype if isinstance(value, torch.Tensor) else value
    if not isinstance(dtype, torch.dtype) or not (dtype.is_floating_point or dtype.is_complex):
        return value
    wide = torch.promote_types(dtype, torch.float64)
    return wide if value is dtype else value.detach().to(wide).requires_grad_(value.requires_grad)


def tolerances(op: Any, dtype: torch.dtype) -> tuple[float, float]:
    """Those of torch.testing.assert_close, or what the database allows this operator on the CPU."""
    allowed = [torch.testing._comparison.default_tolerances(dtype)]
    for info in op.decorators:
        for override in getattr(info, "decorators", ()):
            if (
                isinstance(override, toleranceOverride)
                and info.device_type in (None, "cpu")
                and dtype in override.d
            ):
                allowed.append((override.d[dtype].rtol, override.d[dtype].atol))
    return max(rtol for rtol, _ in allowed), max(atol for _, atol in allowed)


@dataclass
class Case:
    """One sample, through one form of an operator."""

    op: Any
    theirs: Any
    ours: Any
    in_place: bool
    arguments: Any

    def agree(
        self, part: str, actual: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype
    ) -> torch.Tensor:
        if not (actual.is_floating_point() or actual.is_complex()):
            return actual == expected
        rtol, atol = tolerances(self.op, dtype)
        actual, expected = widened(actual), widened(expected.detach())
        if part == "gradients" and dtype.itemsize == 2 and expected.numel():
            # On both sides it is a sum of terms that were each rounded to 16 bits, and may cancel.
            atol += rtol * expected.abs().nan_to_num(0, 0).max().item()
        return torch.isclose(actual, expected, rtol, atol, equal_nan=True)

    def compare(self, part: str, i: int, actual: Any, reference: Outcome) -> None:
        expected = getattr(reference, part)[i]
        if part == "gradients" and (
            actual is None or expected is None
        ):  # None is as good as zeros.
            if any(grad is not None and grad.any() for grad in (actual, expected)):
                raise Mismatch(part, f"{actual}, not {expected}")
            return
        if not isinstance(expected, torch.Tensor):
            if actual != expected:
                raise Mismatch(
                    part, f"{actual}, not {expected}", torch.tensor(actual), torch.tensor(expected)
                )
            return
        if actual.shape != expected.shape:
            raise Mismatch("shape", f"{list(actual.shape)}, not {list(expected.shape)}")
        if actual.dtype != expected.dtype:
            raise Mismatch("dtype", f"{actual.dtype}, not {expected.dtype}")
        if "empty" in self.op.name:  # Its values are not set.
            return
        # A gradient has passed through the dtype of the results.
        dtype = max(
            (x.dtype for x in tensors_in([expected, reference.values], torch.Tensor)),
            key=coarseness,
        )
        right = self.agree(part, actual, expected, dtype)
        if not right.all():  # The rounding error may be PyTorch's.
            with contextlib.suppress(RuntimeError, IndexError):
                precise = run_torch(self.theirs, tree_map(widened, self.arguments), self.in_place)
                right |= self.agree(part, actual, getattr(precise, part)[i].to(actual.dtype), dtype)
        if not right.all():
            ours, theirs = actual[~right], expected[~right]
            detail = (
                f"{len(ours)} of {right.numel()}: {ours[:3].tolist()}, not {theirs[:3].tolist()}"
            )
            raise Mismatch(part, detail, actual, expected.detach())

    def check(self, expected: Outcome) -> None:
        try:
            with taper.scope():
                actual = run_taper(self.ours, self.arguments, self.in_place, expected)
        except taper.Error as error:
            raise Mismatch("refusal", error) from None
        if len(actual.values) != len(expected.values) and "max_pool" not in self.op.name:
            raise Mismatch("shape", f"{len(actual.values)} results, not {len(expected.values)}")
        for part in ("values", "gradients"):
            for i, result in enumerate(getattr(actual, part)):
                self.compare(part, i, result, expected)


def coarseness(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).eps) if dtype.is_floating_point or dtype.is_complex else 0


@dataclass
class Report:
    name: str
    compared: int = 0
    gradients: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    excused: Counter[str] = field(default_factory=Counter)
    mismatches: list[str] = field(default_factory=list)


def samples_of(op: Any) -> Iterator[tuple[Any, Any]]:
    for dtype in DTYPES:
        if dtype in op.supported_dtypes("cpu"):
            differentiable = (
                op.supports_autograd
                and dtype in op.supported_backward_dtypes("cpu")
                and (dtype.is_floating_point or dtype.is_complex)
            )
            for sample in op.sample_inputs("cpu", dtype, requires_grad=differentiable):
                yield dtype, ((sample.input, *sample.args), sample.kwargs)


def describe(arguments: Any) -> str:
    args, kwargs = tree_map_only(
        torch.Tensor, lambda x: f"{str(x.dtype)[6:]}{list(x.shape)}", arguments
    )
    return ", ".join([*map(str, args), *(f"{name}={value}" for name, value in kwargs.items())])


def run_operator(number: int) -> Report:
    op = op_db[number]
    report = Report(op.full_name)
    # The database's rand_like calls randn_like.
    function = torch.rand_like if op.name == "rand_like" else op.op
    forms = [(function or op.inplace_variant, operators.find(op), op.op is None)]
    if op.op and op.inplace_variant and (in_place_form := operators.find(op, in_place=True)):
        forms.append((op.inplace_variant, in_place_form, True))
    for dtype, arguments in samples_of(op):
        for theirs, ours, in_place in forms:
            try:
                expected = run_torch(theirs, arguments, in_place)
            except (RuntimeError, TypeError, AttributeError, IndexError, ValueError):
                if not in_place:  # Most samples are not meant for the in-place form.
                    report.skipped["PyTorch refuses it"] += 1
                continue
            try:
                Case(op, theirs, ours, in_place, arguments).check(expected)
            except Inexpressible as reason:
                report.skipped[str(reason)] += 1
                continue
            except Mismatch as mismatch:
                if difference := differences.excuse(op.full_name, arguments, mismatch):
                    report.excused[difference] += 1
                    continue
                report.mismatches.append(
                    f"{op.full_name}{'_' * in_place}({describe(arguments)}) in {dtype}: {mismatch}"
                )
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
    print(
        f"Operators of PyTorch {torch.__version__}: "
        f"{run} run, {len(reports) - run} skipped, {len(missing)} missing"
    )
    print(
        f"Samples: {sum(report.compared for report in reports)} compared "
        f"({sum(report.gradients for report in reports)} with gradients), "
        f"{sum(report.skipped.total() for report in reports)} skipped, "
        f"{excused.total()} with a listed difference, "
        f"{sum(len(report.mismatches) for report in reports)} mismatched"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="only these")
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        help="list all that is skipped, missing or mismatched",
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    call("taper_set_num_threads", 1)

    wanted = [
        i
        for i, op in enumerate(op_db)
        if not options.operators or {op.name, op.full_name} & {*options.operators}
    ]
    jobs = [i for i in wanted if operators.find(op_db[i])]
    with ProcessPoolExecutor(
        len(os.sched_getaffinity(0)), multiprocessing.get_context("fork")
    ) as pool:
        reports = list(pool.map(run_operator, jobs))
    summarise(
        reports,
        [op_db[i].full_name for i in wanted if not operators.find(op_db[i])],
        options.verbose,
    )
    enough = sum(report.compared > 0 for report in reports) >= (
        1 if options.operators else FEWEST_OPERATORS
    )
    manual = " ".join((ROOT / "docs/from-pytorch.md").read_text().split())
    if unlisted := {name for report in reports for name in report.excused if name not in manual}:
        sys.exit(f"docs/from-pytorch.md does not list {unlisted}")
    return 0 if enough and not any(report.mismatches for report in reports) else 1


if __name__ == "__main__":
    sys.exit(main())
