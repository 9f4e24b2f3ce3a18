"""WGSL kernels on NumPy's and PyTorch's arrays, through the C library and DLPack.

HAL_LIBRARY names the library, unless the system finds libhal.so.0 by itself.

    device = hal.Device("auto")
    double = device.kernel(WGSL, "double")
    x = numpy.arange(8, dtype=numpy.float32)
    double(x.size, x)       # queues the kernel, which changes x in place
    device.synchronize()
"""

import atexit
import collections
import ctypes
import math
import os
import sys
import weakref
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16
from ctypes import c_uint32, c_uint64, c_void_p, py_object

_library = ctypes.CDLL(os.environ.get("HAL_LIBRARY", "libhal.so.0"))
_library.hal_last_error_message.restype = c_char_p

_FOREVER, _UNSUPPORTED, _CPU, _OPENCL = c_uint64(2**64 - 1), 12, (1, 0), 4
_COPY_FLAGS, _TO_HOST = {False: 0, None: 1, True: 2}, 4
_TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5}
# The HAL_NUMBER_ flag for DLPack's code and bits. A complex number is a pair of floats.
_NUMBERS = {(2, 16): 1, (2, 32): 2, (2, 64): 4, (0, 32): 8, (1, 32): 16, (0, 64): 32, (1, 64): 64,
            (5, 64): 2, (5, 128): 4}
_BYTES = (1, 8)
# For each form of DLPack, its capsule's names before and after use, and its functions' suffix.
_VERSIONED = (b"dltensor_versioned", b"used_dltensor_versioned", "")
_UNVERSIONED = (b"dltensor", b"used_dltensor", "_unversioned")

_streams = weakref.WeakValueDictionary()


@atexit.register
def _finish():
    """The library's threads release NumPy's arrays, for which they need the interpreter."""
    for stream in list(_streams.values()):
        _library.hal_stream_synchronize(stream, _FOREVER)
    _library.hal_wait_for_background_work(_FOREVER)


class _AllocOptions(ctypes.Structure):
    _fields_ = [("struct_size", c_size_t), ("label", c_char_p), ("alignment", c_size_t),
                ("kind", c_uint32), ("pages", c_uint32), ("bandwidth", c_uint32), ("flags", c_uint32)]


class _Layout(ctypes.Structure):
    _fields_ = [("struct_size", c_size_t), ("rank", c_size_t), ("shape", POINTER(c_int64)),
                ("strides", POINTER(c_int64)), ("byte_offset", c_size_t), ("type_code", c_uint8),
                ("type_bits", c_uint8), ("type_lanes", c_uint16), ("flags", c_uint32)]


class _Grid(ctypes.Structure):
    _fields_ = [("size", c_size_t * 3), ("unit", c_uint32), ("group_size", c_uint32 * 3),
                ("shared_bytes", c_size_t), ("reserved", c_uint64)]


class _Arg(ctypes.Structure):
    _fields_ = [("kind", c_uint32), ("pointer", c_void_p), ("size", c_size_t)]


class _Param(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("kind", c_uint32), ("access", c_uint32), ("size", c_size_t),
                ("alignment", c_size_t), ("number_types", c_uint32), ("reserved", c_uint32 * 3)]


class Error(RuntimeError):
    """A call that failed, with its hal_status_t as `status`."""

    def __init__(self, status):
        super().__init__(_library.hal_last_error_message().decode())
        self.status = status


def _call(name, *args):
    if status := getattr(_library, f"hal_{name}")(*args):
        raise Error(status)


class _Handle(c_void_p):
    """The handle that a call makes, which is released along with this object."""

    def __init__(self, kind, name, *args):
        _call(name, *args, byref(self))
        release = getattr(_library, f"hal_{kind}_release")
        weakref.finalize(self, release, c_void_p(self.value)).atexit = False


def _python_function(name, result, *params):
    return ctypes.PYFUNCTYPE(result, *params)((name, ctypes.pythonapi))


_new_capsule = _python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_has_name = _python_function("PyCapsule_IsValid", ctypes.c_int, py_object, c_char_p)
_contents = _python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_rename = _python_function("PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)
_capsules = collections.deque()


def _delete_unused_exports():
    """Deletes the tensors of capsules that were dropped unused. That is a capsule's destructor's
    job, but one written with ctypes would destroy the exception of a consumer that refuses it."""
    for _ in range(len(_capsules)):
        entry = _capsules.popleft()
        name, _, suffix = entry[1]
        if not _has_name(entry[0], name):
            continue
        if sys.getrefcount(entry[0]) > 2:  # the entry's reference, and the argument's
            _capsules.append(entry)
        else:
            getattr(_library, f"hal_dlpack_delete{suffix}")(c_void_p(_contents(entry[0], name)))


class Tensor:
    """A buffer with a type and a shape, which any `from_dlpack` takes."""

    def __init__(self, handle):
        self._handle, self._layout = handle, _Layout(ctypes.sizeof(_Layout))
        self._buffer = _Handle("buffer", "tensor_get_buffer", handle)
        _call("tensor_get_layout", handle, byref(self._layout))
        self.shape = tuple(self._layout.shape[: self._layout.rank])
        self.strides = tuple(self._layout.strides[: self._layout.rank])

    def is_contiguous(self):
        return 0 in self.shape or all(
            extent == 1 or stride == math.prod(self.shape[axis + 1 :])
            for axis, (extent, stride) in enumerate(zip(self.shape, self.strides)))

    def __dlpack_device__(self):
        kind, index = c_int32(), c_int32()
        _call("tensor_get_dlpack_device", self._handle, byref(kind), byref(index))
        # No Python framework takes a cl_mem, and PyTorch 2.10 deletes such a tensor as it refuses
        # it, yet leaves the capsule unused. So OpenCL's memory is offered only as a copy.
        return _CPU if kind.value == _OPENCL else (kind.value, index.value)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """An export waits for the tensor's work, so it is ready for any stream."""
        dl_device = dl_device or self.__dlpack_device__()
        if dl_device not in (_CPU, self.__dlpack_device__()):
            raise BufferError(f"the tensor cannot be moved to DLPack's device {dl_device}")
        _delete_unused_exports()
        name, _, suffix = form = _VERSIONED if max_version and max_version[0] >= 1 else _UNVERSIONED
        flags, managed = _COPY_FLAGS[copy] | (_TO_HOST if dl_device == _CPU else 0), c_void_p()
        try:
            _call(f"dlpack_export{suffix}", self._handle, flags, byref(managed))
        except Error as error:
            if error.status == _UNSUPPORTED:
                raise BufferError(str(error)) from None
            raise
        capsule = _new_capsule(managed, name, None)
        _capsules.append((capsule, form))
        return capsule


class Device:
    """A device with one stream."""

    def __init__(self, selector="auto"):
        self._handle = _Handle("device", "device_open", selector.encode())
        self._stream = _Handle("stream", "stream_create", self._handle, None)
        _streams[id(self)] = self._stream

    def zeros(self, shape, dtype="float32", pinned=False):
        """A new tensor in device memory, or in pinned memory, which NumPy shares on any device."""
        kind = dtype.rstrip("0123456789")
        code, bits = _TYPE_CODES[kind], int(dtype[len(kind) :])
        size = c_size_t(math.prod(shape) * bits // 8)
        options = _AllocOptions(ctypes.sizeof(_AllocOptions), kind=int(pinned))
        buffer = _Handle("buffer", "stream_alloc", self._stream, size, byref(options))
        _call("stream_fill", self._stream, buffer, c_size_t(0), size, b"\0", c_size_t(1))
        extents = (c_int64 * len(shape))(*shape)
        layout = _Layout(ctypes.sizeof(_Layout), len(shape), extents, None, 0, code, bits)
        return Tensor(_Handle("tensor", "tensor_create", buffer, byref(layout)))

    def from_dlpack(self, array, copy=None):
        """A tensor that shares the memory of another framework's array, whose work has ended. It is
        a copy where that is impossible, unless `copy` is False."""
        try:
            capsule = array.__dlpack__(max_version=(1, 1), copy=False if copy is False else None)
        except TypeError:
            capsule = array.__dlpack__()
        name, used_name, suffix = _VERSIONED if _has_name(capsule, _VERSIONED[0]) else _UNVERSIONED
        managed = c_void_p(_contents(capsule, name))
        handle = _Handle("tensor", f"dlpack_import{suffix}", self._handle, managed, _COPY_FLAGS[copy])
        _rename(capsule, used_name)
        return Tensor(handle)

    def kernel(self, wgsl, name):
        """A function that queues the kernel. It takes the number of items, and then for each
        parameter a contiguous array, or a value such as `ctypes.c_float(2)`."""
        source = _Handle("source", "source_create_wgsl", f"{name}.wgsl".encode(), wgsl.encode())
        module = _Handle("module", "module_load", self._handle, source)
        kernel = _Handle("kernel", "module_get_kernel", module, name.encode())

        def launch(items, *values):
            held = [self._argument(kernel, index, value) for index, value in enumerate(values)]
            args = (_Arg * len(held))(*(
                _Arg(0, it._buffer.value) if isinstance(it, Tensor)
                else _Arg(1, ctypes.addressof(it), ctypes.sizeof(it)) for it in held))
            grid = _Grid((items, 1, 1))
            _call("stream_launch", self._stream, kernel, byref(grid), args, c_size_t(len(args)))

        return launch

    def _argument(self, kernel, index, value):
        if isinstance(value, (int, float)):
            raise TypeError(f"argument {index} needs a C type, as in ctypes.c_float({value})")
        if not hasattr(value, "__dlpack__"):
            return value
        tensor = value if isinstance(value, Tensor) else self.from_dlpack(value, copy=False)
        if not tensor.is_contiguous():
            raise ValueError(f"a kernel would also see the gaps of strides {tensor.strides}")
        param, dtype = _Param(), (tensor._layout.type_code, tensor._layout.type_bits)
        _call("kernel_get_param", kernel, c_size_t(index), byref(param))
        if dtype != _BYTES and not param.number_types & _NUMBERS.get(dtype, 0):
            kind = next((name for name, code in _TYPE_CODES.items() if code == dtype[0]), "type")
            raise TypeError(f"`{param.name.decode()}` does not take an array of {kind}{dtype[1]}")
        return tensor

    def synchronize(self):
        """Waits for the queued kernels. Call it before NumPy touches an array that they use."""
        _call("stream_synchronize", self._stream, _FOREVER)
        _delete_unused_exports()
