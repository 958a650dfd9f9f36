"""The array type used in annotations. Shapes are given where an array is named."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
