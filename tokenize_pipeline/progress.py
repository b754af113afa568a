"""How a run tells its caller what it is doing."""

from collections.abc import Callable


class Progress:
    """Hears of a run as it goes. This one ignores it all."""

    def note(self, text: str) -> None:
        pass

    def start(self, activity: str, total_bytes: int | None) -> Callable[[float], None]:
        """Returns the function that is called with each further amount of bytes done."""
        return lambda _: None
