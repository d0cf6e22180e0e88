"""Tables as people have them: bytes -> cells -> a named table -> typed columns."""
