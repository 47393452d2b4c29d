"""The two Gaussians of the `sensors` profile, over each dimension's departure from its baseline.

    level = point − baseline           Hotelling's T²: spikes, added noise and large steps
    shift = an EWMA of the level       MEWMA: small lasting changes

The baseline is the mean, so each view is one matrix of second moments.
"""
