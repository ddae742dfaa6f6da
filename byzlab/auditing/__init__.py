"""Finding a defence's worst case. `byzlab.audit` is the way in."""
