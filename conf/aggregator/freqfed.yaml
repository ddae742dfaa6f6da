_target_: byzlab.aggregators.freqfed.FreqFed
