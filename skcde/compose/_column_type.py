"""A column's type, exactly, and how numbers and times are written in it."""

from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._data import is_missing
from .._optional import optional_module
from .._persistence import saved

_SPELLINGS = {str: "text", date: "date", int: "integer", bool: "boolean"}
# The days from 1970 that Python's dates hold in any zone, and 64 bits of nanoseconds.
_PYTHON_DAYS, _NANOSECOND_DAYS = (-719_161, 2_932_895), (-106_751, 106_751)


def _module(name: str) -> Any:
    return optional_module(name, "examples")


def _arrow_bytes(dtype: Any) -> bytes:
    return _module("pyarrow").schema([("", dtype)]).serialize().to_pybytes()


def _arrow_type(description: bytes) -> Any:
    pyarrow = _module("pyarrow")
    return pyarrow.ipc.read_schema(pyarrow.py_buffer(description)).types[0]


def _described(dtype: Any) -> Any:
    """Return a dtype of pandas as a name, an Arrow schema, or a unit and a zone."""
    if isinstance(dtype, _module("pandas").ArrowDtype):
        return _arrow_bytes(dtype.pyarrow_dtype)
    if hasattr(dtype, "tz"):
        return dtype.unit, dtype.tz
    return f"string[{dtype.storage}]" if str(dtype) == "string" else str(dtype)


@saved("NativeType")
@dataclass(frozen=True)
class ColumnType:
    """Plain values, so that no frame library is saved with a model.

    `dtype` is `_described` for pandas, or else in Arrow's interchange format; it is
    empty if the values decide. For a pandas categorical it is that of the `categories`.
    """

    dtype: Any = ""
    categories: list[Any] | None = None
    is_ordered: bool | None = None  # None unless it is a pandas categorical.
    spelling: str = ""
    decimals: int = 0
    bounds: tuple[Any, Any] = (-np.inf, np.inf)
    days: tuple[int, int] = _PYTHON_DAYS

    @classmethod
    def of(cls, column: Any) -> "ColumnType":
        """Return that of a narwhals series, or of an array."""
        cells = [cell for cell in column if not is_missing(cell)]
        types = set(map(type, cells))
        own: dict[str, Any] = {"spelling": ""}
        if len(types) == 1:
            own["spelling"] = _SPELLINGS.get(types.pop(), "")
        if cells and all(isinstance(cell, Decimal) for cell in cells):
            decimals = max(-cell.as_tuple().exponent for cell in cells)
            own = {"spelling": "decimal", "decimals": decimals}
        if not isinstance(column, nw.Series):
            return cls(**own) if own["spelling"] != "integer" else cls()
        native, library = column.to_native(), column.implementation
        dtype = native.type if library.is_pyarrow() else native.dtype
        if column.dtype.is_integer():
            limits = np.iinfo(str(column.dtype).lower().replace("128", "64"))
            own = {"spelling": "integer", "bounds": (limits.min, limits.max)}
        elif column.dtype.is_float():
            own = {"spelling": "float"}
        elif column.dtype == nw.Decimal:
            digits = getattr(dtype, "pyarrow_dtype", dtype)
            most = Decimal((0, (9,) * digits.precision, -digits.scale))
            own = {"spelling": "decimal", "decimals": digits.scale}
            own["bounds"] = f"-{most}", str(most)
        elif getattr(column.dtype, "time_unit", "") == "ns":
            own["days"] = _NANOSECOND_DAYS
        if library.is_polars():
            empty = native.clear().to_frame()
            is_object = column.dtype == nw.Object
            return cls("" if is_object else empty.write_ipc(None).getvalue(), **own)
        if library.is_pandas() and str(dtype) == "category":
            listed = dtype.categories
            return cls(_described(listed.dtype), listed.tolist(), dtype.ordered, **own)
        if column.dtype == nw.Categorical:  # Arrow keeps their order with the values.
            own["categories"] = column.to_arrow().dictionary.to_pylist()
        return cls((_described if library.is_pandas() else _arrow_bytes)(dtype), **own)

    def spelled(self, value: Any) -> Any:
        """Return a number, a category or a time as this column would hold it."""
        low, high = self.bounds
        if isinstance(value, datetime) and self.spelling in ("text", "date"):
            is_day = value.timetz() == time() or self.spelling == "date"
            value = value.date() if is_day else value
        if self.spelling == "text":
            return str(value)
        if not isinstance(value, int | float):
            return value
        if self.spelling == "decimal":
            value = Decimal(f"{round(value, self.decimals):.{max(self.decimals, 0)}f}")
            return min(max(value, Decimal(low)), Decimal(high))
        if self.spelling == "integer":
            return min(max(round(value), low), high)
        if self.spelling == "boolean":
            return bool(value)
        return float(value) if self.spelling == "float" else value

    def series(self, name: Any, values: list[Any], library: str) -> Any:
        """Return `values` as a native column of this type; one of pandas has no index.

        Any that the `categories` lack are added to them.
        """
        module, listed = _module(library), self.categories or []
        if library == "polars":
            dtype = module.read_ipc(self.dtype).dtypes[0] if self.dtype else None
            return module.Series(name, values, dtype)
        if library == "pyarrow":
            dtype = _arrow_type(self.dtype) if self.dtype else None
            column = module.array([*listed, *values], dtype)
            return module.chunked_array([column[len(listed) :]])
        dtype = self.dtype or None
        if isinstance(dtype, bytes):
            dtype = module.ArrowDtype(_arrow_type(dtype))
        elif isinstance(dtype, tuple):
            dtype = module.DatetimeTZDtype(*dtype)
        if self.is_ordered is not None:
            present = (value for value in values if not is_missing(value))
            index = module.Index([*dict.fromkeys([*listed, *present])], dtype)
            dtype = module.CategoricalDtype(index, self.is_ordered)
        column = module.Series([*listed, *values], dtype=dtype)
        return column.iloc[len(listed) :].reset_index(drop=True)
