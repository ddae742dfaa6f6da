_target_: byzlab.protocol.collection.Collection
