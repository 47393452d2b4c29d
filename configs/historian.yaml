# A historian's export: one tag a line, tags that report at different rates, and a pump that is often off.
#
#     detector run export.csv --config configs/historian.yaml

pivot: [tag, value]
grid: 10s               # one row for every ten seconds
lateness: 30s
max_age: 5m             # a tag that reports on change keeps its value this long
off_when: speed < 10

rules:
  "*":
    sentinels: [-9999]
  bearing_temp:
    sentinels: [-9999]
    direction: up       # a cooler bearing is no reason to page
    min_change: 2
