"""The pipelines that the autoscheduler is measured on."""

import functools

import pytest
from checks import CPU, SM_90, skip_unless_it_runs
from scheduled.catalog import CATALOG

import sylvite as sv

torch = pytest.importorskip("torch")
benchmark = pytest.importorskip("autoscheduler_benchmark")


@pytest.mark.parametrize("target", [CPU, SM_90])
@pytest.mark.parametrize("name", CATALOG)
def test_a_schedule_for_the_full_size_agrees_with_the_hand_schedule_at_a_small_one(name, target):
    entry = CATALOG[name]
    # The reference is for the other side, so that the two schedules have nothing in common.
    other = CPU if target != CPU and entry.on_cpu else SM_90
    skip_unless_it_runs(SM_90 if SM_90 in (target, other) else CPU)
    by_hand = benchmark.from_catalog(name, entry.small, other == CPU, is_plain=False)

    case, full = entry.define(*entry.small), entry.define(*entry.on_gpu)
    for own, estimated in zip(case.inputs, full.inputs, strict=True):
        own.extents = estimated.extents
    case.extents, case.has_fixed_shapes = full.extents, False
    case.declare_shapes()
    case.output.autoschedule(target)

    torch.manual_seed(0)
    arguments = benchmark.arguments_of(by_hand, "cpu")
    callables = case.compile(sv.Target(target)), by_hand.compile(sv.Target(other))
    benchmark.check(name, [functools.partial(each, *arguments) for each in callables], arguments[-1])
