"""The rules by which claims are proved, and beside them, advice for a spec that breaks one."""
