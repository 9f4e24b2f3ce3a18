"""Shares arrays with NumPy in both directions. Usage: python example.py [SELECTOR]"""

import ctypes
import sys

import numpy

import hal

SAXPY = """
    @group(0) @binding(0) var<storage, read_write> y: array<f32>;
    @group(0) @binding(1) var<storage> x: array<f32>;
    @group(0) @binding(2) var<uniform> a: f32;
    @compute @workgroup_size(64) fn saxpy(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&y) { y[id.x] += a * x[id.x]; }
    }"""

if __name__ == "__main__":
    device = hal.Device(sys.argv[1] if len(sys.argv) > 1 else "auto")
    saxpy = device.kernel(SAXPY, "saxpy")

    x, y = numpy.arange(6, dtype=numpy.float32), numpy.ones(6, dtype=numpy.float32)
    saxpy(y.size, y, x, ctypes.c_float(2))
    device.synchronize()
    print("NumPy's array, changed in place:", y)

    ours = device.zeros((2, 3), pinned=True)
    saxpy(x.size, ours, x, ctypes.c_float(10))
    print("Our buffer, read by NumPy:", numpy.from_dlpack(ours).tolist())
