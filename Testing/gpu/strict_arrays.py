"""NumPy under CuPy's rules: only CuPy's names exist, and device and host arrays never mix unasked."""

import cupy
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, data):
        self.host_view = np.asarray(data)

    def __array__(self, *_, **__):
        raise TypeError("implicit copy of a device array to the host")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return on_device(getattr(ufunc, method))(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("__") or not hasattr(cupy.ndarray, name):
            raise AttributeError(name)
        member = getattr(self.host_view, name)
        return on_device(member) if callable(member) else _wrapped(member)

    def __getitem__(self, index):
        return _wrapped(self.host_view[_unwrapped(index, host_allowed=True)])

    def __setitem__(self, index, value):
        self.host_view[_unwrapped(index, host_allowed=True)] = _unwrapped(value)

    def __len__(self):
        return len(self.host_view)

    def __iter__(self):
        return map(_wrapped, self.host_view)

    def __bool__(self):
        return bool(self.host_view)

    def __int__(self):
        return int(self.host_view)

    def __float__(self):
        return float(self.host_view)


def on_device(function):
    def call(*arguments, **options):
        return _wrapped(function(*_unwrapped(arguments), **{k: _unwrapped(v) for k, v in options.items()}))

    return call


def _wrapped(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_wrapped, value)) if type(value) in (tuple, list) else tuple(map(_wrapped, value))
    return DeviceArray(value) if isinstance(value, np.ndarray | np.generic) else value


def _unwrapped(value, host_allowed=False):
    if isinstance(value, tuple | list):
        return type(value)(_unwrapped(item, host_allowed) for item in value)
    if isinstance(value, np.ndarray) and value.ndim and not host_allowed:
        raise TypeError("a host array where a device array is needed")
    return value.host_view if isinstance(value, DeviceArray) else value


class StrictLibrary:
    """Stands in for the cupy module, and notes the size of every transfer."""

    def __init__(self, numpy_part=np, cupy_part=cupy):
        self._numpy, self._cupy = numpy_part, cupy_part
        self.bytes_in, self.bytes_out = [], []

    def __getattr__(self, name):
        ours, theirs = getattr(self._numpy, name), getattr(self._cupy, name)
        if isinstance(ours, type(np)):
            return StrictLibrary(ours, theirs)
        return on_device(ours) if callable(ours) and not isinstance(ours, type) else ours

    def empty(self, shape, dtype=float):
        """Fresh GPU memory holds whatever was there before."""
        return DeviceArray(np.full(shape, 101, dtype))

    def asarray(self, array, dtype=None):
        if isinstance(array, DeviceArray):
            return array if dtype is None else array.astype(dtype, copy=False)
        self.bytes_in.append(np.asarray(array).nbytes)
        return DeviceArray(np.array(array, dtype))

    def asnumpy(self, array):
        self.bytes_out.append(array.nbytes)
        return array.host_view.copy()
