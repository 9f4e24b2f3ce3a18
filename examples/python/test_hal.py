"""Tests the module against a real framework. Usage: python test_hal.py numpy|torch SELECTOR"""

import ctypes
import gc
import importlib
import sys
import unittest
import weakref

import hal
from example import SAXPY

FRAMEWORK, SELECTOR = sys.argv[1:3]
xp = importlib.import_module(FRAMEWORK)
device = hal.Device(SELECTOR)
saxpy = device.kernel(SAXPY, "saxpy")
ONE, TWO = ctypes.c_float(1), ctypes.c_float(2)


def count_up(count):
    return xp.arange(count, dtype=xp.float32)


def live_pinned_bytes():
    device.synchronize()
    hal._call("wait_for_background_work", hal._FOREVER)
    stats = (ctypes.c_uint64 * 11)(88)  # a hal_memory_stats_t, whose second field is `live`
    hal._call("device_get_memory_stats", device._handle, 1, stats)
    return stats[1]


class OlderForm:
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


class OnHost:
    """Asks for host memory, which PyTorch's `from_dlpack(device="cpu")` does not do."""

    def __init__(self, tensor, copy):
        self.__dlpack_device__ = lambda: (1, 0)
        self.__dlpack__ = lambda **_: tensor.__dlpack__(dl_device=(1, 0), copy=copy)


class Sharing(unittest.TestCase):
    def test_a_kernel_changes_an_array_in_place(self):
        for form in (lambda array: array, OlderForm):
            y = count_up(1000)
            saxpy(500, form(y[250:750]), count_up(500), TWO)
            device.synchronize()
            expected = [i + 2 * (i - 250) if 250 <= i < 750 else i for i in range(1000)]
            self.assertEqual(y.tolist(), expected)

    def test_an_argument_of_another_type_is_refused(self):
        for dtype in (xp.float64, xp.int32):
            with self.assertRaisesRegex(TypeError, "`x` does not take"):
                saxpy(4, count_up(4), xp.arange(4, dtype=dtype), TWO)
        with self.assertRaisesRegex(TypeError, "c_float"):
            saxpy(4, count_up(4), count_up(4), 2.0)

    def test_the_framework_reads_our_buffer_in_place(self):
        for form in (lambda tensor: tensor, OlderForm):
            ours = device.zeros((2, 3), pinned=True)
            saxpy(6, ours, count_up(6), TWO)
            theirs = xp.from_dlpack(form(ours))
            self.assertEqual(theirs.tolist(), [[0, 2, 4], [6, 8, 10]])
            saxpy(6, ours, count_up(6), ONE)
            del ours
            device.synchronize()
            self.assertEqual(theirs.tolist(), [[0, 3, 6], [9, 12, 15]])

    def test_device_memory_is_copied_only_if_that_is_allowed(self):
        ours = device.zeros((4,))
        saxpy(4, ours, count_up(4), TWO)
        if SELECTOR != "acl":  # Ascend's memory is offered as it is, for torch_npu
            self.assertEqual(xp.from_dlpack(ours).tolist(), [0, 2, 4, 6])
        self.assertEqual(xp.from_dlpack(OnHost(ours, copy=None)).tolist(), [0, 2, 4, 6])
        if SELECTOR == "host":
            self.assertEqual(xp.from_dlpack(OnHost(ours, copy=False)).tolist(), [0, 2, 4, 6])
        else:
            with self.assertRaisesRegex(BufferError, "allow a copy"):
                xp.from_dlpack(OnHost(ours, copy=False))

    def test_kernels_on_overlapping_imports_are_ordered_across_streams(self):
        other = hal.Device(SELECTOR)
        y, ones, other_saxpy = count_up(3000), count_up(2000) * 0 + 1, other.kernel(SAXPY, "saxpy")
        for _ in range(10):
            saxpy(2000, y[:2000], ones, ONE)
            other_saxpy(2000, y[1000:], ones, TWO)
        device.synchronize()
        other.synchronize()
        self.assertEqual(y.tolist(), [i + (10, 30, 20)[i // 1000] for i in range(3000)])

    def test_shapes_strides_and_types_survive_a_round_trip(self):
        for dtype in (xp.int8, xp.float16, xp.int64, xp.complex64, xp.bool):
            array = xp.asarray([[1, 0, 3, 4], [5, 6, 0, 8], [9, 10, 11, 0]], dtype=dtype)
            for view in (array, array.T, array[1:, ::2], array[:0], array[1:2, 1:2].reshape(())):
                back = xp.from_dlpack(device.from_dlpack(view))
                self.assertEqual((back.dtype, back.shape), (view.dtype, view.shape))
                self.assertEqual(back.tolist(), view.tolist())

    def test_a_kernel_refuses_gaps(self):
        with self.assertRaises(ValueError):
            saxpy(4, count_up(8)[::2], count_up(4), ONE)

    def test_an_export_is_released_by_its_consumer_or_its_capsule(self):
        gc.collect()
        before, ours = live_pinned_bytes(), device.zeros((100,), pinned=True)
        holders = [xp.from_dlpack(ours), ours.__dlpack__(), ours.__dlpack__(max_version=(1, 0))]
        del ours
        while holders:
            self.assertEqual(live_pinned_bytes(), before + 400)
            holders.pop()
        self.assertEqual(live_pinned_bytes(), before)


@unittest.skipUnless(FRAMEWORK == "numpy", "PyTorch's tensors lack these")
class NumPyOnly(unittest.TestCase):
    def test_an_import_is_released_after_its_last_use(self):
        y = count_up(100)
        watch, tensor = weakref.ref(y), device.from_dlpack(y)
        del y
        saxpy(100, tensor, count_up(100), ONE)
        self.assertIsNotNone(watch())
        del tensor
        hal._finish()
        self.assertIsNone(watch())

    def test_numpy_reads_any_devices_memory(self):
        ours = device.zeros((4,))
        saxpy(4, ours, count_up(4), TWO)
        self.assertEqual(xp.from_dlpack(ours, device="cpu").tolist(), [0, 2, 4, 6])

    def test_a_read_only_array_stays_so(self):
        x = count_up(4)
        x.flags.writeable = False
        self.assertFalse(xp.from_dlpack(device.from_dlpack(x)).flags.writeable)
        with self.assertRaisesRegex(hal.Error, "read-only"):
            saxpy(4, x, count_up(4), ONE)

    def test_negative_strides_survive_a_round_trip(self):
        view = count_up(12).reshape(3, 4)[::-1, 2::-2]
        back = xp.from_dlpack(device.from_dlpack(view))
        self.assertTrue(xp.shares_memory(back, view))
        self.assertEqual(back.tolist(), [[10, 8], [6, 4], [2, 0]])

    def test_a_consumer_that_refuses_a_capsule_raises_its_own_error(self):
        with self.assertRaisesRegex((RuntimeError, BufferError), "dtype"):
            xp.from_dlpack(device.zeros((4,), "bfloat16", pinned=True))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
