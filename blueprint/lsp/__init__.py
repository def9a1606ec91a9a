"""The language server. Only `features`, `server` and `positions` know the protocol."""
