"""Pieces of rows as the kernels take them. An array comes in as a typed memoryview."""
cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from ..kernels.program cimport *

from ..inputs.rows import Columns, Sparse

cnp.import_array()

ctypedef fused cell:
    float
    double
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef int kind_of(cnp.ndarray x) noexcept:
    """The kind of an array that the kernels can read where it lies, or else -1."""
    cdef int number = cnp.PyArray_TYPE(x), size = cnp.PyArray_ITEMSIZE(x)
    if not cnp.PyArray_ISBEHAVED_RO(x):
        return -1
    if number == cnp.NPY_FLOAT or number == cnp.NPY_DOUBLE or number == cnp.NPY_FLOAT16:
        return FLOAT32 if size == 4 else FLOAT64 if size == 8 else FLOAT16
    if cnp.PyTypeNum_ISSIGNED(number):
        return INT8 if size == 1 else INT16 if size == 2 else INT32 if size == 4 else INT64
    if cnp.PyTypeNum_ISUNSIGNED(number):
        return UINT8 if size == 1 else UINT16 if size == 2 else UINT32 if size == 4 else UINT64
    return BOOL if number == cnp.NPY_BOOL else -1


cdef Kind readable_kind(cnp.ndarray x) except *:
    if kind_of(x) < 0:
        raise TypeError(f"the kernels cannot read an array of {x.dtype} where it lies")
    return <Kind>kind_of(x)


cdef const void* address(cnp.ndarray x) noexcept:
    return NULL if x is None else cnp.PyArray_DATA(x)


cdef void read_view(const cell[:, :] x, Source* source) noexcept:
    source.data, source.rows, source.row_stride = <const char*>&x[0, 0], x.shape[0], x.strides[0]
    source.column_stride = x.strides[1] if x.shape[1] > 1 else <Py_ssize_t>sizeof(cell)


cdef void view_matrix(cnp.ndarray x, Source* source):
    """Kinds that the kernels convert are viewed by size."""
    cdef int size = cnp.PyArray_ITEMSIZE(x)
    if source.kind == FLOAT32:
        read_view[float](x, source)
    elif source.kind == FLOAT64:
        read_view[double](x, source)
    elif size == 1:
        read_view[uint8_t](x.view("u1"), source)
    elif size == 2:
        read_view[uint16_t](x.view("u2"), source)
    elif size == 4:
        read_view[uint32_t](x.view("u4"), source)
    else:
        read_view[uint64_t](x.view("u8"), source)


@cython.final
cdef class Described:
    """A piece of rows as the kernels take it. The piece must outlive this."""

    def __cinit__(self, piece):
        cdef Source* source = &self.source
        cdef Py_ssize_t k
        source.rows = len(piece)
        if isinstance(piece, Columns):
            self.columns = <Column*>PyMem_Calloc(len(piece.columns), sizeof(Column))
            if not self.columns:
                raise MemoryError()
            source.form, source.columns = COLUMNS, self.columns
            for k, (values, _, valid, first_bit, packed) in enumerate(piece.columns):
                self.columns[k] = Column(
                    <const char*>address(values), cnp.PyArray_STRIDE(values, 0),
                    BIT if packed else readable_kind(values), <const uint8_t*>address(valid),
                    first_bit)
        elif isinstance(piece, Sparse):
            values = piece.values
            source.form, source.kind, source.stored = SPARSE, readable_kind(values), len(values)
            source.data, source.column_stride = <const char*>address(values), values.itemsize
            source.row_starts, source.indices = address(piece.starts), address(piece.indices)
            source.wide_indices = piece.indices.itemsize == 8
        else:
            source.form, source.kind = MATRIX, readable_kind(piece)
            view_matrix(piece, source)

    def __dealloc__(self):
        PyMem_Free(self.columns)
