"""Random specs, to test the checker, `verify` and the back ends against each other."""
