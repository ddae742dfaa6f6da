defaults:
  - _self_
  - hydra/byzlab
  - dataset: digits
  - partition: iid
  - model: mlp
  - objective: classification
  - algorithm: plain
  - compression: none
  - aggregator: mean
  - pre: none
  - repair: none
  - attack: none
  - scenario: none
  - measure: none
  - selection: uniform
  - instructions: constant
  - server: fedavg
  - resources: lognormal
  - schedule: synchronous
  - collection: plain
  - transport: in_process
  - topology: none
  - experiment: null
  - override hydra/output: byzlab
  - override hydra/help: byzlab
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
rounds: 30
num_clients: 20
num_byzantine: 0
num_fake: 0 # attackers that are added to num_clients, with no data
f: null # what the defence is told; null: num_byzantine
per_round: null # null: every client
eval_every: 1
eval_from: 1 # no earlier round is evaluated
engine: auto # auto, compiled, batched or loop
precision: float32 # bfloat16: mixed precision in local training; float64: throughout
device: cpu
baseline: none # local: every client learns alone; global: one learner has all the data

start_from:
  path: null # a run's folder, an .npz file or a saved state_dict; null: a new model
  public: null # true: it was trained on none of these samples, so a private run may ignore it
  file_sha256: null # the run fills it in

local:
  lr: 0.1
  epochs: 1
  steps: null # when set, it replaces epochs
  batch_size: 32
  drop_last: false
  momentum: 0.0
  damped: false # m = momentum * m + (1 - momentum) * gradient
  weight_decay: 0.0
  nonconvex_penalty: 0.0 # times the sum of w^2 / (1 + w^2)
  keep_state: false # carry the optimiser's state from round to round
  proximal: 0.0 # FedProx's mu
  clip: null # the largest gradient norm
  optimizer: null # null: SGD; or {_target_: torch.optim.Adam}

server:
  lr: 1.0
  optimizer: null
  window: 3 # of the short history
  size_cap: null # the most that a client's reported size counts for
  loss_cap: null

attack:
  start: 1
  stop: null # its last round
  on_rounds: null
  off_rounds: null
  reference: null # on a graph, what its rows are measured from: origin; null: the receiver's model
  victim: null # on a graph, the one node that it crafts for: an id or weakest; null: every neighbour

topology: # of a gossip run
  weights: null # metropolis, or one number for every edge; null: the graph's own, else Metropolis
  attackers: null # their ids; null: num_byzantine of them, drawn at random
  absent: null # nodes that are taken out of the graph
  true_f: false # tell each node how many of its neighbours attack
  allow_disconnected: false # mark a run whose honest nodes are cut apart, and don't refuse it
  initial_spread: 0.0 # the deviation of the noise that each node adds to its first model
  floor: true # at the end, also measure the same nodes without any communication

success: # of an attack with a target
  unpoisoned: null # also measure it in the same run without the attack; null: as the attack says
  threshold: 0.5 # its lifespan ends under this

evaluation:
  validation: 0.0 # the share of each client's training samples that is held out
  unseen: 0.0 # the share of clients that never train
  metric: null # what the best round and early stopping go by: loss; null: the objective's headline

finetune: # each client tunes a scratch copy of the model before it evaluates
  epochs: 0
  steps: 0
  lr: null # null: local.lr

early_stop:
  patience: null # evaluations in a row without improvement; null: never stop
  delta: 0.0 # an improvement is larger than this
  against: best # or mean, of the last `patience` evaluations
  scope: global # or client: each client stops on its own validation samples

log:
  norms: false # each client's last, short and long history norms
  costs: false # each client's bytes and FLOPs; totals are always logged
  client_tests: false # each client's accuracy on its own test samples
  train: false # the honest clients' training loss, its gradient's norm and its gap to the optimum

client:
  _target_: byzlab.clients.Client

compression: {}
pre: {}
repair: {}
measure: {}
scenario: {}
experiment: {}

data_dir: null # null: $BYZLAB_DATA, else the user's cache
results_dir: results
checkpoint_seconds: 30
continuation_mb: 64 # the most state that a finished run keeps, for `byzlab resume RUN rounds=N`
redo_damaged: false # run again if the stored folder is damaged, and keep that under .damaged
progress: true
tensorboard: false
wandb: false
mlflow: false

wiring:
  server: { _target_: byzlab.server.Server }
  host: { _target_: byzlab.network.host.Host }
