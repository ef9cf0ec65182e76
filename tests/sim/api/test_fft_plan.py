"""``FftPlan`` inside a user's program, on a chip that checks for races."""

import numpy as np
import pytest

from godsont import Chip, ChipConfig, FftPlan, UsageError, WrongResultError, run_program
from tests.support.paths import ROOT
from tests.support.plans import assert_close, make_hann, make_noise

TINY = ChipConfig.preset("tiny")
GUARD = np.full(4, 0x5A5A5A5A, np.uint32)


def store(chip, array):
    address = chip.alloc(array.nbytes)
    chip.write(address, array)
    return address


@pytest.mark.parametrize(
    ("shape", "options", "compute_expected"),
    [
        ((3, 500), {"window": "hann"}, lambda x: np.fft.fft(x * make_hann(500))),
        ((24, 35), {"axes": (0,), "inverse": True}, lambda x: np.fft.ifft(x, axis=0)),
        (
            (5, 6, 23),
            {"axes": (0, 2), "norm": "ortho"},
            lambda x: np.fft.fft2(x, None, (0, 2), "ortho"),
        ),
        ((3, 64), {"real": True}, np.fft.rfft),
        ((5, 9), {"real": True, "axes": (0, 1)}, np.fft.rfft2),
        ((3, 15), {"real": True, "inverse": True}, lambda x: np.fft.irfft(x, 15)),
        ((6, 20), {"real": True, "inverse": True, "axes": (0, 1)}, np.fft.irfft2),
    ],
)
def test_src_is_preserved_and_only_dst_is_written(tiny, shape, options, compute_expected):
    is_real, is_inverse = options.get("real", False), options.get("inverse", False)
    input_shape = (*shape[:-1], shape[-1] // 2 + 1) if is_real and is_inverse else shape
    signal = make_noise(*input_shape, real=is_real and not is_inverse)
    plan = FftPlan(tiny, shape, **options)
    src, dst = store(tiny, signal), tiny.alloc(8 + plan.dst_bytes + GUARD.nbytes) + 8
    tiny.write(dst + plan.dst_bytes, GUARD)
    tiny.run(lambda core: plan.execute(core, dst=dst, src=src))
    expected = compute_expected(signal.astype(np.result_type(signal, float)))
    dtype = np.float32 if np.isrealobj(expected) else np.complex64
    assert (plan.src_bytes, plan.dst_bytes) == (signal.nbytes, expected.astype(dtype).nbytes)
    assert_close(tiny.read(dst, dtype, expected.shape), expected, 1e-6)
    assert np.array_equal(tiny.read(src, signal.dtype, signal.shape), signal)
    assert np.array_equal(tiny.read(dst + plan.dst_bytes, np.uint32, 4), GUARD)


@pytest.mark.parametrize("user_bytes", [(64,) * 4, (24576, 16, 20000, 8000)])
def test_the_users_spm_buffers_survive_and_dst_is_complete_on_every_core(tiny, user_bytes):
    signal, pattern = make_noise(4, 1000), np.arange(24576 // 4, dtype=np.int32)
    plan, data, source = FftPlan(tiny, signal.shape), store(tiny, signal), store(tiny, pattern)

    async def program(core):
        buffer = core.alloc(user_bytes[core.id])
        await core.copy(dst=buffer, src=source, nbytes=user_bytes[core.id], wait=False)
        await plan.execute(core, dst=data, src=data)
        return await core.read(data + 8000 * (3 - core.id))

    words = np.array(tiny.run(program).results, np.uint32)
    expected = np.fft.fft(signal.astype(complex))
    assert_close(tiny.read(data, np.complex64, signal.shape), expected)
    np.testing.assert_allclose(words.view(np.float32), expected[::-1, 0].real, atol=1e-3)
    for core, nbytes in enumerate(user_bytes):
        assert np.array_equal(
            tiny.read(tiny.spm_base(core), np.int32, nbytes // 4), pattern[: nbytes // 4]
        )


def test_two_groups_run_while_other_cores_use_the_barrier():
    chip, signals = Chip(ChipConfig.preset("paper-16")), make_noise(2, 2400)
    groups = range(3, 8), range(8, 20, 2)
    plans = [FftPlan(chip, 2400, cores=group) for group in groups]
    sources, outputs = (
        [store(chip, signal) for signal in signals],
        [chip.alloc(19200) for _ in groups],
    )

    async def program(core):
        for plan, src, dst in zip(plans, sources, outputs, strict=True):
            for _ in range(2 if core.id in plan.cores else 0):
                await plan.execute(core, dst=dst, src=src)
        for _ in range(300 if core.id < 3 else 0):
            await core.barrier(3)

    cycles = []
    for _ in range(2):  # The second run finds the flags of the first.
        cycles.append(chip.run(program, cores=20).cycles)
        for signal, dst in zip(signals, outputs, strict=True):
            assert_close(chip.read(dst, np.complex64, 2400), np.fft.fft(signal.astype(complex)))
            chip.write(dst, np.zeros(2400, np.complex64))
    assert cycles[0] == cycles[1]


def test_a_plan_keeps_to_its_limits(tiny):
    plan = FftPlan(tiny, 4096, spm_bytes=4096, imem_bundles=400)
    assert plan.spm_bytes <= 4096
    assert sum(len(kernel.compile(TINY).words) for kernel in plan.kernels) <= 400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cores": 5}, "from 1 to 4"),
        ({"cores": range(2, 5)}, r"part of range\(4\)"),
        ({"cores": range(0)}, "non-empty"),
        ({"axes": (1,)}, "from -1 to 0"),
        ({"spm_bytes": 16}, "SPM"),
        ({"imem_bundles": 10}, "bundles"),
    ],
)
def test_invalid_options_are_rejected(tiny, options, message):
    with pytest.raises(UsageError, match=message):
        FftPlan(tiny, 64, **options)


@pytest.mark.parametrize(
    ("options", "offset", "cores", "message"),
    [
        ({}, 4, 4, "multiple of 8"),
        ({}, 64, 4, "overlap"),
        ({"real": True}, 0, 4, "overlap"),
        ({}, -(1 << 29), 4, "global memory"),
        ({}, 0, 3, "in a run on 3 cores"),
        ({"cores": 2}, 0, 4, "core 2 executes it"),
    ],
)
def test_invalid_calls_are_rejected(tiny, options, offset, cores, message):
    plan, src = FftPlan(tiny, 64, **options), tiny.alloc(2048)
    with pytest.raises(UsageError, match=message):
        tiny.run(lambda core: plan.execute(core, dst=src + offset, src=src), cores)


def test_the_radar_example_finds_its_target_and_checks_itself(tmp_path):
    radar, arguments = ROOT / "examples/radar.py", {"pulses": 12, "samples": 301}
    assert run_program(radar).output == {"doppler_bin": 32, "range_bin": 333}
    assert run_program(radar, TINY, arguments, cores=3).output == {
        "doppler_bin": 3,
        "range_bin": 100,
    }
    (faulty := tmp_path / "faulty.py").write_text(
        radar.read_text().replace("inverse=True", "inverse=False")
    )
    with pytest.raises(WrongResultError):
        run_program(faulty, TINY, arguments)
