"""Plain functions on an `[n, d]` matrix of finite rows, safe for huge values and offsets."""
