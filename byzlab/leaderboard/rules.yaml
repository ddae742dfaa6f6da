# What a board's tuning chooses among: at most three settings for a rule, as for a user's own.
# "" is the default, and a rule that isn't listed has that alone. An honest update's norm is about
# 0.3 on the boards, so bounds that papers set for larger models are also tried near that.
settings:
  alignins: ["", cosine_radius=2 sign_radius=2]
  auror: ["", threshold=0.02, threshold=0.0002]
  balance: ["", gamma=0.1, gamma=1]
  centered_clipping: ["", tau=0.3, tau=0.1]
  clipped_gossip: ["", tau=0.3]
  dnc: ["", c=1.5]
  dp_fedavg: ["", bound=0.3 noise_multiplier=0.1, bound=0.1 noise_multiplier=0.1]
  feddlad: ["", reference=0.7]
  fednga: ["", step=0.3, step=0.1]
  fedseca: ["", sparsity=0.5]
  flare: ["", temperature=0.1]
  flcert: ["", base=median]
  fldetector: [warmup=10, warmup=3 window=5] # The default judges nobody before round 60.
  fldetector_no_restart: ["", warmup=3 window=5]
  foolsgold: ["", features=all]
  gas: ["", base=multi_krum]
  history_guard: ["", deviations=2]
  huber: ["", threshold=0.05]
  lasa: ["", norm_radius=2 sign_radius=2]
  lockdown: ["", density=0.5, rate=0.01]
  mars: ["", separation=3]
  mudhog: ["", eps=0.15, eps=1.3]
  mudhog_released: ["", eps=0.15, eps=1.3]
  multi_metrics: ["", keep=0.6]
  rsa: ["", penalty=0.003, penalty=0.03]
  sequential_clipping: ["", tau=0.3, tau=0.1]
  sign_vote: ["", step=0.003, step=0.03]
  sparsefed: ["", bound=0.3, bound=0.1]
  ubar: ["", rho=0.75]
  weak_dp: ["", bound=0.3, bound=0.1]
  zeno: ["", batch_size=32]
  # These are also cut down, to fit a board's time.
  crfl: [vote.copies=0, vote.copies=0 start=15]
  deepsight: [samples=200 seeds=1]
  masa: [epochs=2 root_size=64]
  mda: [max_subsets=5000]
  smea: [max_subsets=5000]
  snowball: [warmup=0 epochs=30 tuning_epochs=2 step=0.2 hidden=32 latent=8, keep=0.5 elected=0.5]

# A board with a server doesn't list these.
need_a_graph: [balance, bridge, clipped_gossip, cs_plus, gts, ios, local_faba, rsa, ubar]

left_out:
  backdoor_indicator: too slow, at 2,600 steps of training on the server in each round
  fedredefense: too slow, at up to 100 second-order steps for each client in each round
  root_only: a reference that uses no client, which `byzlab audit` shows
