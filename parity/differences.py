"""The deliberate differences that the samples run into. docs/from-pytorch.md lists each one."""

from __future__ import annotations

from typing import Any

import torch


def picks_equal_elements(name: str, args: Any, kwargs: Any, mismatch: Any) -> bool:
    """Whether two results are both positions of the same values."""
    if mismatch.part != "values" or mismatch.actual.dtype != torch.int64:
        return False
    x, dims = args[0].detach(), args[2 if name in ("topk", "kthvalue") else 1 :]
    dim = kwargs.get("dim", dims[0] if dims else -1)
    ours, theirs = (
        x.gather(dim, index if index.ndim == x.ndim else index.unsqueeze(dim))
        for index in (mismatch.actual, mismatch.expected)
    )
    return bool(((ours == theirs) | (ours.isnan() & theirs.isnan())).all())


def excuse(name: str, arguments: Any, mismatch: Any) -> str | None:
    """The manual's words for the difference that explains a mismatch, if one does."""
    args, kwargs = arguments
    refusal = str(mismatch) if mismatch.part == "refusal" else ""
    if (
        name in ("sort", "argsort", "topk", "kthvalue")
        and not kwargs.get("stable")
        and picks_equal_elements(name, args, kwargs, mismatch)
    ):
        return "Ties keep their order"
    if (
        name in ("nn.functional.dropout", "nn.functional.dropout2d")
        and mismatch.part == "values"
        and 0 < kwargs["p"] < 1
        and kwargs["training"]
    ):
        return "Dropout has a generator of its own"
    if name.endswith("attention") and mismatch.part == "values" and kwargs.get("dropout_p"):
        return "Dropout has a generator of its own"
    if (
        name == "arange"
        and mismatch.part == "values"
        and not mismatch.actual.is_floating_point()
        and any(bound % 1 for bound in args)
    ):
        return "`arange` counts before it casts"
    if (
        name == "arange"
        and kwargs["dtype"] == torch.uint8
        and any(isinstance(bound, float) and bound < 0 for bound in args)
    ):
        return "A float cast to an integer truncates, saturates"
    if name == "squeeze.multiple" and args[1:] == ((),):
        return "An empty list of dimensions is one left out"
    if name.startswith("as_strided") and "does not lie within the tensor" in refusal:
        return "`as_strided` stays within its tensor"
    if "parts of complex numbers" in refusal and args[0].dtype == torch.float16:
        return "There is no complex32"
    if (
        (name.startswith("nn.functional.conv") or "_pool" in name)
        and not args[0].is_floating_point()
        and "expected a floating-point" in refusal
    ):
        return "Convolution and pooling take floats only"
    if (
        name.startswith("nn.functional.interpolate.bi")
        and mismatch.part == "values"
        and mismatch.actual.dtype == torch.uint8
        and (mismatch.actual.int() - mismatch.expected.int()).abs().max() <= 2
    ):
        return "uint8 interpolation rounds as Pillow does"
    if name == "addbmm" and "tensor_addbmm_: the result has the shape" in refusal:
        return "A tensor that has elements is never resized"
    if name == "nn.functional.rms_norm" and "complex" in refusal:
        return "`rms_norm` takes no complex numbers"
    if name == "nn.functional.batch_norm" and "[N, C, ...], but got [0]" in refusal:
        return "`batch_norm` needs channels even if it is empty"
    if name == "logaddexp" and "complex" in refusal:
        return "`logaddexp` takes no complex numbers"
    return None
