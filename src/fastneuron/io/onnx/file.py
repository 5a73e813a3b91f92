"""Opening an ONNX file, within limits, without believing the sizes that it declares."""

import math
import os
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, numpy_helper

from ...checks import Array
from ...graph.limits import MAX_NODES, MAX_WEIGHTS, check_limit
from ..files import MAX_FILE_BYTES


class OnnxFile:
    def __init__(self, source: Any) -> None:
        self.folder: str | None = None
        self.values = 0  # how many numbers have been read
        if isinstance(source, str | os.PathLike):
            check_limit(os.path.getsize(source), MAX_FILE_BYTES, "bytes")
            self.folder = os.path.dirname(os.path.realpath(source))
            with open(source, "rb") as file:
                source = file.read(os.path.getsize(source))
        if not isinstance(source, bytes | onnx.ModelProto):
            raise TypeError(f"expected a path, bytes or an ONNX model, not {type(source).__name__}")
        try:
            self.model = onnx.ModelProto.FromString(source) if isinstance(source, bytes) else source
        except DecodeError as error:
            raise ValueError("the file is truncated, damaged or not an ONNX model") from error
        graph = self.model.graph
        if not graph.node or not graph.output or not self.model.opset_import:
            raise ValueError("the file is truncated or not an ONNX model: it has no whole graph")
        check_limit(len(graph.node), MAX_NODES, "nodes")
        weights = sum(math.prod(map(abs, each.dims)) for each in graph.initializer)
        check_limit(weights, MAX_WEIGHTS, "weights")

    def array(self, tensor: Any) -> Array:
        size = math.prod(map(abs, tensor.dims))
        self.values += size
        check_limit(self.values, MAX_WEIGHTS, "weights")
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a size is negative")
            if external_data_helper.uses_external_data(tensor):
                self._check_external(tensor, size)
            array: Array = numpy_helper.to_array(tensor, self.folder or "")
        except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as error:
            raise ValueError(
                f"the tensor {tensor.name!r:.60} does not hold what it declares: {error}"
            ) from error
        return array

    def _check_external(self, tensor: Any, size: int) -> None:
        if self.folder is None:
            raise ValueError("its data is in another file, so pass the model's path")
        place = external_data_helper.ExternalDataInfo(tensor)
        held = os.path.getsize(os.path.join(self.folder, place.location)) - (place.offset or 0)
        needed = size * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        if (place.length or held) != needed or held < needed:
            raise ValueError(f"{place.location} has not exactly {needed:,} bytes for it")

    def attribute(self, attribute: Any) -> Any:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            return self.array(value)
        if isinstance(value, list):
            self.values += len(value)
            return [each.decode() for each in value] if attribute.strings else value
        return value.decode() if isinstance(value, bytes) else value
