# Score exported files, and carry the models from one export to the next.
#
#     detector run exports/ --config configs/file.yaml

key: machine            # one model for each value of this field
time: timestamp
ignore: [batch_id]      # numeric, but no sensor

scores: scores.jsonl
events: events.jsonl
rejects: rejects.jsonl
state: state
