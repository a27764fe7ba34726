"""Optimizers, schedules, clipping and averages beside PyTorch's, for 100 steps each."""

import ctypes
import math
import unittest
import warnings

import torch
from binding import call, ctype, options, taper, to_taper, to_torch
from torch.optim import lr_scheduler, swa_utils

STEPS = 100
SHAPES = [(5, 7), (9, 4), (3, 3)]
TOLERANCES = {torch.float64: 1e-11, torch.float32: 2e-5}

# The optimizer's options, and those of a second group.
OPTIMIZERS = [
    ("SGD", {"lr": 0.01}, {"momentum": 0.5, "nesterov": True}),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.1}, {"dampening": 0.3}),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True}, {"nesterov": False, "lr": 0.02}),
    ("Adam", {}, {"amsgrad": True, "betas": (0.5, 0.8)}),
    ("Adam", {"lr": 0.02, "weight_decay": 0.1, "eps": 1e-3}, {"weight_decay": 0}),
    ("Adam", {"lr": 0.02, "amsgrad": True, "betas": (0.8, 0.9)}, {"amsgrad": False}),
    ("AdamW", {}, {"lr": 0.01, "eps": 0.1}),
    ("AdamW", {"lr": 0.02, "amsgrad": True, "betas": (0.8, 0.9)}, {"weight_decay": 0.3}),
    ("RMSprop", {}, {"momentum": 0.5, "centered": True}),
    ("RMSprop", {"momentum": 0.9, "weight_decay": 0.1, "lr": 1e-3}, {"alpha": 0.8}),
    ("RMSprop", {"centered": True, "alpha": 0.9, "eps": 1e-3}, {"centered": False}),
    ("Adagrad", {}, {"lr_decay": 0.1}),
    ("Adagrad", {"lr": 0.1, "initial_accumulator_value": 2, "weight_decay": 0.1}, {"eps": 0.5}),
]
MUONS = [
    ({}, {"nesterov": False, "adjust_lr_fn": "spectral_unclamped"}),
    ({"lr": 0.01, "momentum": 0.8, "adjust_lr_fn": "match_rms_adamw"}, {"weight_decay": 0}),
    ({"lr": 0.01, "ns_coefficients": (1.875, -1.25, 0.375), "ns_steps": 8}, {"ns_steps": 2}),
    ({"adjust_lr_fn": "spectral_unclamped", "eps": 100.0}, {"adjust_lr_fn": "original"}),
]
ADJUSTMENTS = ["original", "match_rms_adamw", "spectral_unclamped"]

# PyTorch's name, ours, and the arguments of both.
SCHEDULES = [
    ("ConstantLR", "constant", (), {}),
    ("ConstantLR", "constant", (), {"factor": 0.2, "total_iters": 30}),
    ("LinearLR", "linear", (), {}),
    ("LinearLR", "linear", (), {"start_factor": 1, "end_factor": 0, "total_iters": 70}),
    ("StepLR", "step_lr", (30,), {}),
    ("StepLR", "step_lr", (7,), {"gamma": 0.8}),
    ("MultiStepLR", "multi_step", ([30, 80],), {}),
    ("MultiStepLR", "multi_step", ([50, 0, 9, 9],), {"gamma": 0.5}),
    ("ExponentialLR", "exponential", (0.97,), {}),
    ("CosineAnnealingLR", "cosine_annealing", (100,), {}),
    ("CosineAnnealingLR", "cosine_annealing", (30,), {"eta_min": 1e-3}),
    ("OneCycleLR", "one_cycle", (0.02, 101), {}),
    ("OneCycleLR", "one_cycle", (0.02, 101), {"pct_start": 0.1, "cycle_momentum": False}),
    ("LambdaLR", "lambda", (lambda step: 0.5 / math.sqrt(step + 1),), {}),
]
PLATEAUS = [
    {},
    {"factor": 0.5, "patience": 2, "cooldown": 3, "min_lr": 1e-3},
    {"mode": "max", "patience": 3, "threshold": 0.2, "eps": 1e-4},
    {"patience": 1, "factor": 0.9, "threshold": 0.05, "threshold_mode": "abs"},
    {"mode": "max", "patience": 0, "factor": 0.9, "threshold": 0.05, "threshold_mode": "abs"},
]
LrLambda = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64)


def translated(settings):
    settings = dict(settings)
    if "betas" in settings:
        settings["beta1"], settings["beta2"] = settings.pop("betas")
    if "ns_coefficients" in settings:
        settings["ns_coefficients"] = ctype("NewtonSchulz")(*settings["ns_coefficients"])
    if "adjust_lr_fn" in settings:
        settings["adjust_lr_fn"] = ADJUSTMENTS.index(settings["adjust_lr_fn"])
    return settings


class Pair:
    """One optimizer in both libraries. The gradients are noise, and so the same in both."""

    def __init__(self, test, name, settings, group, dtype=torch.float64):
        torch.manual_seed(0)
        self.theirs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in SHAPES * 2]
        self.first = [x.detach().clone() for x in self.theirs]
        self.ours = [to_taper(x) for x in self.theirs]
        groups = [{"params": self.theirs[:3]}, {"params": self.theirs[3:], **group}]
        self.reference = getattr(torch.optim, name)(groups, **settings)
        self.optimizer = call("optim_" + name.lower(), self.ours[:3], **translated(settings))
        test.addCleanup(call, "optim_free", self.optimizer)
        call("optim_add_param_group", self.optimizer, self.ours[3:], **translated(group))

    def set_gradients(self, step):
        """They shrink, so that AMSGrad matters, and one parameter has one only now and then."""
        for i, (ours, theirs) in enumerate(zip(self.ours, self.theirs)):
            grad = None if i == 2 and step % 3 == 0 else torch.randn_like(theirs) * 0.98**step
            theirs.grad = grad
            call("tensor_set_grad", ours, None if grad is None else to_taper(grad))

    def step(self, step):
        self.set_gradients(step)
        self.reference.step()
        call("optim_step", self.optimizer)

    def expect_same(self, tolerance):
        for ours, theirs in zip(self.ours, self.theirs):
            torch.testing.assert_close(to_torch(ours), theirs.detach(), atol=tolerance, rtol=0)

    def expect_same_rates(self):
        for i, group in enumerate(self.reference.param_groups):
            rate = call("optim_get_lr", self.optimizer, i)
            assert math.isclose(rate, group["lr"], rel_tol=1e-12, abs_tol=1e-17), (rate, group)


class Optimizers(unittest.TestCase):
    def test_each_follows_pytorchs(self):
        for name, settings, group in OPTIMIZERS:
            for dtype, tolerance in TOLERANCES.items():
                with self.subTest(name=name, settings=settings, dtype=dtype):
                    pair = Pair(self, name, settings, group, dtype)
                    for step in range(STEPS):
                        pair.step(step)
                    pair.expect_same(tolerance)

    def test_muon_follows_pytorchs(self):
        """Its steps are bfloat16, so they agree to that precision of the way that they went."""
        for settings, group in MUONS:
            with self.subTest(settings=settings):
                pair = Pair(self, "Muon", settings, group, torch.float32)
                for step in range(STEPS):
                    pair.step(step)
                for ours, theirs, first in zip(pair.ours, pair.theirs, pair.first):
                    error, way = (to_torch(ours) - theirs).norm(), (theirs - first).norm()
                    self.assertLess(error.item(), 2**-8 * way.item())

    def test_clipping(self):
        pair = Pair(self, "SGD", {"lr": 0.1}, {})
        for step in range(STEPS):
            pair.set_gradients(step)
            if step % 2:
                torch.nn.utils.clip_grad_value_(pair.theirs, 0.3)
                call("optim_clip_grad_value_", pair.ours, 0.3)
            else:
                norm = torch.nn.utils.clip_grad_norm_(pair.theirs, 4)
                ours = to_torch(call("optim_clip_grad_norm_", pair.ours, 4))
                torch.testing.assert_close(ours, norm, atol=0, rtol=1e-14)
            pair.reference.step()
            call("optim_step", pair.optimizer)
        pair.expect_same(1e-13)


class Schedules(unittest.TestCase):
    def setUp(self):
        warnings.filterwarnings("ignore", message=".*lr_scheduler.step")

    def make(self, pair, name, arguments, keywords):
        if name == "lambda":
            self.callback = LrLambda(lambda _, step: arguments[0](step))
            function = taper.lib["schedule_lambda"]
            function.restype = ctypes.c_void_p
            function.argtypes = [ctypes.c_void_p, LrLambda, ctypes.c_void_p, ctype("WarmupOptions")]
            warmup = options("WarmupOptions", (), keywords)
            schedule = function(pair.optimizer, self.callback, None, warmup)
        else:
            schedule = call("schedule_" + name, pair.optimizer, *arguments, **keywords)
        self.addCleanup(call, "schedule_free", schedule)
        return schedule

    def test_each_follows_pytorchs_with_and_without_warm_up(self):
        for theirs, ours, arguments, keywords in SCHEDULES:
            for steps, optimizer in (0, "Adam"), (1, "RMSprop"), (10, "SGD"):
                with self.subTest(name=ours, keywords=keywords, warmup_steps=steps):
                    pair = Pair(self, optimizer, {"lr": 0.01}, {"lr": 0.03})
                    if steps:
                        warmup = lr_scheduler.LinearLR(pair.reference, 1 / (steps + 1), 1, steps)
                    reference = getattr(lr_scheduler, theirs)(
                        pair.reference, *arguments, **keywords
                    )
                    if steps:
                        reference = lr_scheduler.SequentialLR(
                            pair.reference, [warmup, reference], [steps]
                        )
                    schedule = self.make(pair, ours, arguments, keywords | {"warmup_steps": steps})
                    for step in range(STEPS):
                        pair.expect_same_rates()
                        if ours == "one_cycle":  # Only the weights show its momentum.
                            pair.step(step)
                        reference.step()
                        call("schedule_step", schedule)
                    pair.expect_same(1e-11)

    def test_plateau_follows_pytorchs(self):
        """SequentialLR refuses it, so the two parts take turns here."""
        for keywords in PLATEAUS:
            for steps in 0, 10:
                with self.subTest(keywords=keywords, warmup_steps=steps):
                    pair = Pair(self, "SGD", {"lr": 0.01}, {"lr": 0.03})
                    warmup = lr_scheduler.LinearLR(pair.reference, 1 / (steps + 1), 1, steps)
                    reference = lr_scheduler.ReduceLROnPlateau(pair.reference, **keywords)
                    both = keywords | {"warmup_steps": steps}
                    schedule = self.make(pair, "reduce_on_plateau", (), both)
                    for step, noise in enumerate(torch.rand(STEPS).tolist()):
                        metric = math.nan if step == 50 else math.cos(step / 15) + 0.3 * noise
                        warmup.step() if step < steps else reference.step(metric)
                        call("schedule_step_metric", schedule, metric)
                        pair.expect_same_rates()
                    self.assertLess(call("optim_get_lr", pair.optimizer, 0), 0.0099)


class Averages(unittest.TestCase):
    def test_each_follows_pytorchs(self):
        for decay, use_buffers in (None, False), (None, True), (0.9, False), (0.999, True):
            with self.subTest(decay=decay, use_buffers=use_buffers):
                model = torch.nn.BatchNorm1d(5)
                function = swa_utils.get_ema_multi_avg_fn(decay) if decay else None
                theirs = swa_utils.AveragedModel(
                    model, multi_avg_fn=function, use_buffers=use_buffers
                )
                source, twin = call("nn_batch_norm1d", 5), call("nn_batch_norm1d", 5)
                ours = call("optim_averaged_model", twin, decay=decay, use_buffers=use_buffers)
                self.addCleanup(call, "module_free", source)
                self.addCleanup(call, "module_free", ours)
                floats = {k: x for k, x in model.state_dict().items() if x.is_floating_point()}
                for _ in range(STEPS):
                    for name, x in floats.items():
                        self.member(source, name).copy_(x.normal_())
                    theirs.update_parameters(model)
                    call("module_update_parameters", ours, source)
                for name in ["n_averaged"] + ["module." + name for name in floats]:
                    expected = theirs.state_dict()[name]
                    torch.testing.assert_close(self.member(ours, name), expected, atol=2e-6, rtol=0)

    @staticmethod
    def member(module, name):
        kind = "parameter" if name.endswith(("weight", "bias")) else "buffer"
        return to_torch(call("module_" + kind, module, name))


class GeneratorState(unittest.TestCase):
    def test_it_passes_to_and_from_pytorch(self):
        generator = call("taper_default_generator")
        for draws in 0, 1, 623, 624, 625:
            torch.manual_seed(draws)
            torch.rand(draws)
            call("generator_set_state", generator, to_taper(torch.get_rng_state()))
            self.assertTrue(torch.equal(to_torch(call("tensor_rand", 700)), torch.rand(700)))

            call("taper_manual_seed", draws + 1)
            call("tensor_rand", draws)
            torch.set_rng_state(to_torch(call("generator_get_state", generator)).clone())
            self.assertTrue(torch.equal(to_torch(call("tensor_rand", 700)), torch.rand(700)))
