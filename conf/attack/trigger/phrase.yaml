_target_: byzlab.attacks.backdoors.phrases_and_columns.Phrase
text: "on tuesday" # a word or a phrase that the vocabulary has
