defaults:
  - default

app_name: byzlab
template: |
  Groups (group=option; add --help after one to see its parameters)

  $APP_CONFIG_GROUPS
  Settings (key=value)

  $CONFIG
  --hydra-help lists Hydra's own flags.
