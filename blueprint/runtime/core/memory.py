"""What recent calls derived from their edges and faces."""

from typing import Any

# It lies outside the model, so that it is never copied or saved. A model clears it when it goes.
RECENT: dict[str, list[Any]] = {}
