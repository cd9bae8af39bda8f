"""A cached property for values that take only microseconds to work out."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class quick_cached_property(Generic[T]):
    """As `functools.cached_property`, without the lock that it takes in Python 3.11.

    A stream has a new model for every row, and that lock costs about as much as the values do.
    Without it two threads may both work a value out, so use it only where that is cheap.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function
        self._name = function.__name__
        self.__doc__ = function.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._function(instance)
        # Python looks in the instance's own dictionary first, so this is not called again.
        instance.__dict__[self._name] = value
        return value
