from dataclasses import dataclass, replace

from posteriori.caching import quick_cached_property


def test_a_value_is_worked_out_once_for_each_frozen_instance():
    calls = []

    @dataclass(frozen=True)
    class Square:
        side: int

        @quick_cached_property
        def area(self):
            """The side, squared."""
            calls.append(self.side)
            return self.side**2

    square = Square(3)
    assert [square.area, square.area, replace(square, side=4).area] == [9, 9, 16]
    assert calls == [3, 4]
    assert Square.area.__doc__ == "The side, squared."
