_target_: byzlab.models.text.TextBag
