# The server receives each client's update.
_target_: byzlab.protocol.collection.Collection
