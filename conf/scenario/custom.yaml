# No groups yet. Add one with +attack@scenario.NAME=alie +scenario.NAME.count=4
start: 1
stop: null
on_rounds: null
off_rounds: null
