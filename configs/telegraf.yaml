# Server metrics from Telegraf's Kafka output, with data_format = "json". Each set of tags is a key.
#
#     detector run --config configs/telegraf.yaml

source: kafka://localhost:9092/telegraf
format: telegraf
from: latest
counters: ["*bytes_*", "*packets_*"]    # scored as rates per second
evict_after: 1d                         # hosts come and go
