"""Integer arrays as fields of a record, stored compactly in its JSON."""

import base64
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator


def _dump(array: NDArray[Any]) -> dict[str, object]:
    return {"shape": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def _loader(dtype: str) -> PlainValidator:
    def load(value: Any) -> NDArray[Any]:
        if isinstance(value, dict):
            return np.frombuffer(base64.b64decode(value["data"]), dtype).reshape(value["shape"])
        return np.asarray(value, dtype)

    return PlainValidator(load)


Int16Array = Annotated[NDArray[np.int16], _loader("<i2"), PlainSerializer(_dump)]
Int64Array = Annotated[NDArray[np.int64], _loader("<i8"), PlainSerializer(_dump)]
