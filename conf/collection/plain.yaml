_target_: byzlab.serving.collection.Collection
