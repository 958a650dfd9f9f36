"""The array type used in annotations. Shapes are given where an array is named."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
