"""The scoring methods for everyday input, without a Python frame.

Anything unusual or wrong is handed, untouched, to the model's `_score`, which has the general
path and every error message.
"""
cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_CheckExact, PyDict_GetItemWithError
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check, PyFloat_CheckExact
from cpython.list cimport PyList_CheckExact
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_CheckExact
from libc.math cimport NAN
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from ..kernels.program cimport *
from ..kernels.tuning cimport SHORTEST_SHARED_ROW, SHORTEST_VIEWED
from .engine cimport Program
from .sources cimport kind_of

import numpy as np

from ..checks import as_number
from .errors import one_argument
from ..inputs.direct import reader_for

cnp.import_array()


cdef extern from "Python.h":
    ctypedef object (*vectorcallfunc)(object, PyObject* const*, size_t, PyObject*)
    ctypedef struct Type "PyTypeObject":
        void* tp_call
        Py_ssize_t tp_vectorcall_offset
        unsigned long tp_flags
    Type* type_of "Py_TYPE"(object)
    unsigned long Py_TPFLAGS_HAVE_VECTORCALL
    Py_ssize_t PyVectorcall_NARGS(size_t)
    object PyObject_Vectorcall(object, PyObject* const*, size_t, PyObject*)


cdef extern from "numpy/arrayobject.h":
    """
    #include "numpy/arrayscalars.h"
    #define is_single(item) PyArray_IsScalar(item, Float)
    #define single_value(item) PyArrayScalar_VAL(item, Float)
    #define is_long(item) PyArray_IsScalar(item, Int64)
    #define long_value(item) PyArrayScalar_VAL(item, Int64)
    """
    bint is_single(object)
    float single_value(object)
    bint is_long(object)
    long long long_value(object)
    object PyArray_NewFromDescr(type, cnp.dtype, int, cnp.npy_intp*, void*, void*, int, void*)


cdef enum:
    ROW_BYTES = 8192  # on the stack, for one row of input
    SLOTS_BYTES = 16384  # likewise, for all the slots that it goes through
    ROW_DOUBLES = ROW_BYTES // 8
    MAX_AXES = 8

cdef dict readers = {}  # by type: its reader from inputs/direct.py, or None
cdef str OUT = "out"
cdef tuple NUMPY_NUMBERS = (np.bool_, np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32)


cdef bint read_other(item, double* value) except -1:
    if isinstance(item, (list, tuple, dict, str)):
        return False
    number = item if isinstance(item, NUMPY_NUMBERS) else as_number(item)
    if number is None:
        return False
    value[0] = number
    return True


@cython.final
cdef class Route:
    """A program, with what is needed to shape its input and its result."""
    cdef Program program
    cdef cnp.dtype dtype  # of the result
    cdef tuple features, labels
    cdef object direct
    cdef int kind, type_number, few_rows, most_axes
    cdef bint elementwise, keeps_axis, fits_stack, gives_objects

    def __cinit__(self, Program program, dtype, direct, labels, keeps_axis):
        self.program, self.dtype, self.direct, self.labels = program, dtype, direct, labels
        self.features, self.elementwise = direct.inputs.features, direct.inputs.elementwise
        self.most_axes = min((direct.inputs.max_ndim or MAX_AXES) - 1, MAX_AXES)
        self.keeps_axis = keeps_axis
        slot_bytes = program.schedule.row_slot_size * program.kernel.itemsize
        self.gives_objects = dtype.hasobject
        self.kind = FLOAT32 if program.kernel.itemsize == 4 else FLOAT64
        self.type_number = cnp.NPY_FLOAT if self.kind == FLOAT32 else cnp.NPY_DOUBLE
        self.fits_stack = (slot_bytes * program.schedule.slots <= SLOTS_BYTES
                           and program.call_nanoseconds < SHORTEST_SHARED_ROW
                           and not (keeps_axis and labels is not None))
        if self.fits_stack and labels is None:
            # A tile of under four rows gains nothing on a neuron's or a head's weights.
            least = 3 if program.steps.routine in (CENTRE, DOT, HEAD) else 1
            self.few_rows = max(least, <int>(100 / (20 + program.call_nanoseconds)))

    cdef inline cnp.ndarray new_result(self, int axes, cnp.npy_intp* shape):
        if self.keeps_axis:
            shape[axes] = self.program.schedule.outputs
        Py_INCREF(self.dtype)
        return PyArray_NewFromDescr(cnp.ndarray, self.dtype, axes + self.keeps_axis, shape, NULL,
                                    NULL, 0, NULL)

    cdef inline object score_row(self, const void* x):
        cdef char stack[SLOTS_BYTES + 64]
        cdef char* slots = stack + (-<uintptr_t>stack & 63)
        cdef const void* y = self.program.kernel.score_row(&self.program.schedule, x, slots)
        cdef cnp.npy_intp length
        cdef cnp.ndarray result
        cdef double value
        if self.keeps_axis:
            result = self.new_result(0, &length)
            memcpy(cnp.PyArray_DATA(result), y, length * self.program.kernel.itemsize)
            return result
        value = (<const float*>y)[0] if self.kind == FLOAT32 else (<const double*>y)[0]
        if self.labels is None:
            return value
        return self.labels[<Py_ssize_t>value] if value == value else NotImplemented

    cdef inline void score_rows_into(self, const char* x, Py_ssize_t stride, Py_ssize_t rows,
                                     cnp.ndarray out) noexcept:
        cdef char stack[SLOTS_BYTES + 64]
        cdef char* slots = stack + (-<uintptr_t>stack & 63)
        cdef const Kernel* kernel = self.program.kernel
        cdef Py_ssize_t i, size = self.program.schedule.outputs * kernel.itemsize
        for i in range(rows):
            memcpy(<char*>cnp.PyArray_DATA(out) + i * size,
                   kernel.score_row(&self.program.schedule, x + i * stride, slots), size)

    cdef inline bint read_number(self, PyObject* item, void* row, Py_ssize_t k) except -1:
        cdef double value
        cdef long long whole
        cdef int overflow = 0
        if PyFloat_CheckExact(<object>item):
            value = PyFloat_AS_DOUBLE(<object>item)
        elif PyLong_Check(<object>item) or is_long(<object>item):
            whole = (PyLong_AsLongLongAndOverflow(<object>item, &overflow)
                     if PyLong_Check(<object>item) else long_value(<object>item))
            if overflow:
                return False
            value = <float>whole if self.kind == FLOAT32 else <double>whole  # rounded once
        elif <object>item is None:
            value = NAN
        elif is_single(<object>item):
            value = single_value(<object>item)
        elif PyFloat_Check(<object>item):
            value = PyFloat_AS_DOUBLE(<object>item)
        elif not read_other(<object>item, &value):
            return False
        if self.kind == FLOAT32:
            (<float*>row)[k] = value
        else:
            (<double*>row)[k] = value
        return True

    cdef inline bint read_row(self, x, void* row) except -1:
        cdef Py_ssize_t k, inputs = self.program.schedule.inputs
        cdef PyObject* item
        with cython.critical_section(x):
            if PyList_CheckExact(x) or PyTuple_CheckExact(x):
                for k in range(inputs):  # reading an odd number may run code that changes x
                    if (PySequence_Fast_GET_SIZE(x) != inputs
                            or not self.read_number(PySequence_Fast_ITEMS(x)[k], row, k)):
                        return False
                return True
            if not PyDict_CheckExact(x) or self.features is None:
                return False
            for k in range(inputs):
                item = PyDict_GetItemWithError(x, self.features[k])
                if not item or not self.read_number(item, row, k):
                    return False
            return True

    cdef object score_objects(self, x):
        cdef double row[ROW_DOUBLES]
        cdef Py_ssize_t size = self.program.schedule.inputs * self.program.kernel.itemsize
        if self.elementwise:
            if self.fits_stack and self.read_number(<PyObject*>x, row, 0):
                return self.score_row(row)
            return NotImplemented
        if self.fits_stack and size <= ROW_BYTES and self.read_row(x, row):
            return self.score_row(row)
        if isinstance(x, (list, tuple, dict)):
            return self.score_as_array(x)
        try:
            reader = readers[type(x)]
        except KeyError:
            reader = reader_for(type(x))
            if reader is not None or len(readers) < 256:  # some programs make types without end
                readers[type(x)] = reader
        return NotImplemented if reader is None else reader(self.direct, x, self)

    def __call__(self, x):
        return self.score(x, None)

    cdef object score_as_array(self, x):
        # One row that is too big for the stack, or a list of rows.
        cdef cnp.npy_intp shape[2]
        cdef cnp.ndarray table
        cdef Py_ssize_t i
        cdef bint many = PyList_CheckExact(x) and len(x) and isinstance(x[0], (list, tuple, dict))
        rows = tuple(x) if many else (x,)
        if not isinstance(rows[0],
                          (list, tuple, dict)) or len(rows[0]) < self.program.schedule.inputs:
            return NotImplemented
        shape = [len(rows), self.program.schedule.inputs]
        table = cnp.PyArray_SimpleNew(1 + many, shape + 1 - many, self.type_number)
        for i in range(shape[0]):
            if not self.read_row(rows[i], <char*>cnp.PyArray_DATA(table)
                                 + i * shape[1] * self.program.kernel.itemsize):
                return NotImplemented
        return self.score_array(table, None)

    cdef inline bint accepts(self, out, cnp.ndarray x, int axes, cnp.npy_intp* shape) noexcept:
        cdef char* start
        cdef char* low = <char*>cnp.PyArray_DATA(x)
        cdef Py_ssize_t rows = 1
        cdef int i
        if not (cnp.PyArray_CheckExact(out) and cnp.PyArray_ISCARRAY(out)
                and cnp.PyArray_ISONESEGMENT(x) and cnp.PyArray_TYPE(out) == self.type_number
                and cnp.PyArray_NDIM(out) == axes + self.keeps_axis):
            return False
        shape[axes] = self.program.schedule.outputs
        for i in range(axes + self.keeps_axis):
            if cnp.PyArray_DIM(out, i) != shape[i]:
                return False
            rows *= shape[i] if i < axes else 1
        start = <char*>cnp.PyArray_DATA(out)
        return (start >= low + rows * self.program.schedule.inputs * cnp.PyArray_ITEMSIZE(x)
                or start + rows * shape[axes] * self.program.kernel.itemsize <= low)

    cdef object score_array(self, cnp.ndarray x, out):
        cdef int axes = cnp.PyArray_NDIM(x) - (not self.elementwise), kind = kind_of(x), i
        cdef cnp.npy_intp shape[MAX_AXES + 1]
        cdef Py_ssize_t inputs = self.program.schedule.inputs
        cdef Source source
        cdef cnp.ndarray result
        if kind < 0 or not 0 <= axes <= self.most_axes or self.gives_objects:
            return NotImplemented
        if not self.elementwise and cnp.PyArray_DIM(x, axes) != inputs:
            return NotImplemented
        source.form, source.kind, source.rows = MATRIX, <Kind>kind, 1
        source.data = <const char*>cnp.PyArray_DATA(x)
        if cnp.PyArray_IS_C_CONTIGUOUS(x):
            source.column_stride = cnp.PyArray_ITEMSIZE(x)
            source.row_stride = inputs * source.column_stride
        elif axes <= 1:
            source.row_stride = cnp.PyArray_STRIDE(x, 0)
            source.column_stride = (cnp.PyArray_STRIDE(x, axes) if inputs > 1
                                    else cnp.PyArray_ITEMSIZE(x))
        else:
            return NotImplemented
        for i in range(axes):
            shape[i] = cnp.PyArray_DIM(x, i)
            source.rows *= shape[i]
        if out is None:
            result = self.new_result(axes, shape)
        elif self.accepts(out, x, axes, shape):
            result = out
        else:
            return NotImplemented
        if source.rows * self.program.row_nanoseconds >= SHORTEST_VIEWED:
            self.program.run(x if axes == 1 and not self.elementwise else x.reshape(-1, inputs),
                             result)
        elif (source.rows <= self.few_rows and kind == self.kind
              and source.column_stride == self.program.kernel.itemsize):
            # Planning tiles would cost more than a few rows through a small model do.
            self.score_rows_into(source.data, source.row_stride, source.rows, result)
        else:
            self.program.score(&source, <char*>cnp.PyArray_DATA(result))
        if out is None and cnp.PyArray_NDIM(result) == 0:
            return cnp.PyArray_GETITEM(result, cnp.PyArray_DATA(result))
        return result

    cdef inline bint is_plain_row(self, cnp.ndarray x) noexcept:
        return (cnp.PyArray_NDIM(x) == 1 and cnp.PyArray_DIM(x, 0) == self.program.schedule.inputs
                and cnp.PyArray_TYPE(x) == self.type_number
                and cnp.PyArray_ISCARRAY_RO(x) and self.fits_stack and not self.elementwise)

    cdef inline object score(self, x, out):
        cdef cnp.npy_intp length
        if not cnp.PyArray_CheckExact(x):
            return self.score_objects(x) if out is None else NotImplemented
        if not self.is_plain_row(<cnp.ndarray>x):
            return self.score_array(<cnp.ndarray>x, out)
        if out is None:
            return self.score_row(cnp.PyArray_DATA(<cnp.ndarray>x))
        if not self.accepts(out, <cnp.ndarray>x, 0, &length):
            return NotImplemented
        self.score_rows_into(<char*>cnp.PyArray_DATA(<cnp.ndarray>x), 0, 1, <cnp.ndarray>out)
        return out


cdef inline object follow(Shortcut model, Route route, str method, x, out):
    if route is None:
        route = model.first_route(method)
    if route is not None:
        result = route.score(x, out)
        if result is not NotImplemented:
            return result
    return model._score(method, x, out)


cdef object call(model, PyObject* const* arguments, size_t count, PyObject* keywords):
    cdef bint overridden = type_of(model).tp_call != (<Type*>Shortcut).tp_call
    # The interpreter interns keywords. Any other spelling takes the slow way to the same place.
    if overridden or PyVectorcall_NARGS(count) != 1 or keywords and not (
            len(<tuple>keywords) == 1 and (<tuple>keywords)[0] is OUT):
        return PyObject_Vectorcall(model.__call__, arguments, count, keywords)
    return follow(<Shortcut>model, (<Shortcut>model).output, "output", <object>arguments[0],
                  <object>arguments[1] if keywords else None)


@cython.auto_pickle(False)
cdef class Shortcut:
    cdef vectorcallfunc entry
    # Each is set at most once, so readers need no lock.
    cdef Route output, scores, decision, proba, log_proba
    cdef dict thresholded

    def __cinit__(self):
        # Cython's __call__ takes a tuple, which costs a quarter of a small call. Offer vectorcall.
        cdef Type* own_type = type_of(self)
        self.entry, self.thresholded = call, {}
        if not own_type.tp_flags & Py_TPFLAGS_HAVE_VECTORCALL:
            own_type.tp_vectorcall_offset = <char*>&self.entry - <char*><PyObject*>self
            own_type.tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL

    def _add_route(self, str method, threshold, *description):
        cdef Route route = Route(*description)
        with cython.critical_section(self):
            if threshold is not None:
                self.thresholded.setdefault(threshold, route)
            elif method == "output" and self.output is None:
                self.output = route
            elif method == "preactivation" and self.scores is None:
                self.scores = route
            elif method == "predict" and self.decision is None:
                self.decision = route
            elif method == "predict_proba" and self.proba is None:
                self.proba = route
            elif method == "predict_log_proba" and self.log_proba is None:
                self.log_proba = route

    cdef Route first_route(self, str method):
        self._scorer(method, None)
        return {"output": self.output, "preactivation": self.scores, "predict": self.decision,
                "predict_proba": self.proba, "predict_log_proba": self.log_proba}[method]

    def __call__(self, x, *misplaced, out=None):
        if misplaced:
            raise one_argument()
        return follow(self, self.output, "output", x, out)

    def preactivation(self, x):
        return follow(self, self.scores, "preactivation", x, None)

    def predict(self, x, threshold=None):
        if threshold is None:
            return follow(self, self.decision, "predict", x, None)
        cdef Route route = self.thresholded.get(threshold) if PyFloat_Check(threshold) else None
        result = NotImplemented if route is None else route.score(x, None)
        return self._score("predict", x, None, threshold) if result is NotImplemented else result

    def predict_proba(self, x):
        return follow(self, self.proba, "predict_proba", x, None)

    def predict_log_proba(self, x):
        return follow(self, self.log_proba, "predict_log_proba", x, None)
