"""Integer arrays as fields of a record, stored compactly in its JSON."""

import base64
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator


def _dump(array: NDArray[Any]) -> dict[str, object]:
    """Labels nearly always fit in one byte, which halves the work of storing a simulated game."""
    narrow = array.astype(np.int8)
    name, data = ("bytes", narrow) if (narrow == array).all() else ("data", array)
    return {"shape": array.shape, name: base64.b64encode(data.tobytes()).decode()}


def _loader(dtype: str) -> PlainValidator:
    def load(value: Any) -> NDArray[Any]:
        if isinstance(value, dict):
            data, stored = (value["bytes"], "i1") if "bytes" in value else (value["data"], dtype)
            value = np.frombuffer(base64.b64decode(data), stored).reshape(value["shape"])
        return np.asarray(value, dtype)

    return PlainValidator(load)


Int16Array = Annotated[NDArray[np.int16], _loader("<i2"), PlainSerializer(_dump)]
Int64Array = Annotated[NDArray[np.int64], _loader("<i8"), PlainSerializer(_dump)]
