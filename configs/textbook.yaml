# The plain method: the sample mean and covariance of all earlier records, and a chi-squared threshold.
#
#     detector run readings.csv --config configs/textbook.yaml

profile: textbook
warmup: 400
alpha: 0.001

scores: "-"
