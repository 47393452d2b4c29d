# Wide records with no order, such as embeddings or transactions.
#
#     detector run vectors.jsonl --config configs/embeddings.yaml

profile: independent
project: 64
lower_tail: true        # in many dimensions, a record too close to the mean is odd too
ignore: [id]

scores: "-"
