# Any torch Dataset of (input, label) pairs, of which a fifth is held out; or a function that
# returns a byzlab Dataset. Add its arguments with +dataset.NAME=VALUE.
_target_: ???
