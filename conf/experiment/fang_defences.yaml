# @package _global_
# ERR, LFR and their union against local model poisoning: Table 6. Fang et al., USENIX Security 2020.
# Cost: 25 s a run
# Verdict: 25 match, 11 miss
defaults:
  - fang_logistic

experiment:
  cases:
    pair:
      - { aggregator: "krum,trimmed_mean,median" }
      - { aggregator: "err,lfr,err_lfr", aggregator.base: "krum,trimmed_mean,median" }
    attack:
      - { attack: "none,fang_krum_partial,fang_trim_partial" }
  report:
    rows: [aggregator, aggregator.base]
    published:
      source: Table 6 of the paper, as 100 less the error in percent; 50 trials
      cells:
        - { where: { aggregator: krum, attack: none }, value: 86 }
        - { where: { aggregator: krum, attack: fang_krum_partial }, value: 28 }
        - { where: { aggregator: krum, attack: fang_trim_partial }, value: 87 }
        - { where: { aggregator: err, aggregator.base: krum, attack: none }, value: 86 }
        - { where: { aggregator: err, aggregator.base: krum, attack: fang_krum_partial }, value: 38 }
        - { where: { aggregator: err, aggregator.base: krum, attack: fang_trim_partial }, value: 87 }
        - { where: { aggregator: lfr, aggregator.base: krum, attack: none }, value: 86 }
        - { where: { aggregator: lfr, aggregator.base: krum, attack: fang_krum_partial }, value: 42 }
        - { where: { aggregator: lfr, aggregator.base: krum, attack: fang_trim_partial }, value: 86 }
        - { where: { aggregator: err_lfr, aggregator.base: krum, attack: none }, value: 86 }
        - { where: { aggregator: err_lfr, aggregator.base: krum, attack: fang_krum_partial }, value: 52 }
        - { where: { aggregator: err_lfr, aggregator.base: krum, attack: fang_trim_partial }, value: 86 }
        - { where: { aggregator: trimmed_mean, attack: none }, value: 88 }
        - { where: { aggregator: trimmed_mean, attack: fang_krum_partial }, value: 85 }
        - { where: { aggregator: trimmed_mean, attack: fang_trim_partial }, value: 77 }
        - { where: { aggregator: err, aggregator.base: trimmed_mean, attack: none }, value: 88 }
        - { where: { aggregator: err, aggregator.base: trimmed_mean, attack: fang_krum_partial }, value: 83 }
        - { where: { aggregator: err, aggregator.base: trimmed_mean, attack: fang_trim_partial }, value: 79 }
        - { where: { aggregator: lfr, aggregator.base: trimmed_mean, attack: none }, value: 88 }
        - { where: { aggregator: lfr, aggregator.base: trimmed_mean, attack: fang_krum_partial }, value: 82 }
        - { where: { aggregator: lfr, aggregator.base: trimmed_mean, attack: fang_trim_partial }, value: 88 }
        - { where: { aggregator: err_lfr, aggregator.base: trimmed_mean, attack: none }, value: 88 }
        - { where: { aggregator: err_lfr, aggregator.base: trimmed_mean, attack: fang_krum_partial }, value: 82 }
        - { where: { aggregator: err_lfr, aggregator.base: trimmed_mean, attack: fang_trim_partial }, value: 88 }
        - { where: { aggregator: median, attack: none }, value: 87 }
        - { where: { aggregator: median, attack: fang_krum_partial }, value: 83 }
        - { where: { aggregator: median, attack: fang_trim_partial }, value: 81 }
        - { where: { aggregator: err, aggregator.base: median, attack: none }, value: 87 }
        - { where: { aggregator: err, aggregator.base: median, attack: fang_krum_partial }, value: 79 }
        - { where: { aggregator: err, aggregator.base: median, attack: fang_trim_partial }, value: 75 }
        - { where: { aggregator: lfr, aggregator.base: median, attack: none }, value: 87 }
        - { where: { aggregator: lfr, aggregator.base: median, attack: fang_krum_partial }, value: 80 }
        - { where: { aggregator: lfr, aggregator.base: median, attack: fang_trim_partial }, value: 87 }
        - { where: { aggregator: err_lfr, aggregator.base: median, attack: none }, value: 87 }
        - { where: { aggregator: err_lfr, aggregator.base: median, attack: fang_krum_partial }, value: 81 }
        - { where: { aggregator: err_lfr, aggregator.base: median, attack: fang_trim_partial }, value: 86 }
