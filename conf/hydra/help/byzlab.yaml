defaults:
  - default

app_name: byzlab
template: |
  byzlab: federated learning under Byzantine attack

    byzlab dataset=mnist aggregator=krum attack=alie num_byzantine=4    one run
    byzlab -m aggregator=mean,krum seed=0,1,2                           a sweep
    byzlab report results --rows aggregator --cols attack               its table
    byzlab resume results/RUN                                           go on after an edit

  Groups (group=option; add --help after one to see its parameters)

  $APP_CONFIG_GROUPS
  Settings (key=value)

  $CONFIG
  --hydra-help lists Hydra's own flags.
