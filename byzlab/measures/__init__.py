"""What is measured of a run, as callbacks. Subclass `byzlab.Measure` to add one."""
