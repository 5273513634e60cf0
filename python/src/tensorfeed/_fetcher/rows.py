from __future__ import annotations

from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np

from .._arena import Placed
from .._frames import MAX_SAFE_INTEGER, number_of


def _leaves_of(array: Any, is_primitive: bool) -> list[Any]:
    # The rows are views, which pickling copies. A slot would be free again by then.
    column = array.view().copy() if isinstance(array, Placed) else array
    if not is_primitive:
        return [column[at, ...] for at in range(len(column))]
    if column.dtype != np.float64:
        return list(column.tolist())
    if (~np.signbit(column) & (column <= MAX_SAFE_INTEGER) & (column == np.floor(column))).all():
        return list(column.astype(np.int64).tolist())
    return list(map(number_of, column.tolist()))


def _assemble(layout: Any, leaves: Callable[[int], list[Any]], length: int) -> list[Any]:
    if isinstance(layout, int):
        return leaves(layout)
    parts = [_assemble(part, leaves, length) for part in (layout.values() if isinstance(layout, dict) else layout)]
    rows = zip(*parts, strict=True) if parts else repeat((), length)
    return [dict(zip(layout, row, strict=True)) if isinstance(layout, dict) else list(row) for row in rows]


def rows_of(content: Any, length: int) -> list[Any]:
    """A block's elements. Small ones come as columns, whose `layout` has a column's number at each leaf."""
    if isinstance(content, list):
        return content
    return _assemble(content["layout"], lambda at: _leaves_of(content["arrays"][at], content["primitive"][at]), length)
