"""The constants of the `sensors` profile. Lengths are in records, and sd is a sensor's standard deviation."""

# The views
SMOOTHING = 0.2  # of the shift view: about nine records
PULL = 8.0  # a lone record moves the shift as if it were at most this far outside the healthy shell
OVER = 100.0  # a shift whose distance² is this many times the level's is the echo of a fault that has ended
FOLLOW = 0.2  # the gain of the baseline of a sensor that only wanders
STEADY = 2.0  # a sensor wanders once its variance is this many times its jitter
REACH = 6.0  # a baseline follows at most this many sd a record, so a large step stays visible
SNAP = 2.0  # sd from a dragged baseline at which a sensor on its way home takes the baseline with it
SLOW = 0.01  # the gain of the running mean that tells a gradual departure from a sudden one

# Learning
MEMORY = 20_000.0
PRIOR = 2.0  # the worth of the founding scales
CLIP = 15.0  # sd: the most that one record can teach of a sensor
HOLD = 0.25  # the share of a page's evidence at which learning stops
REBASED = 10.0  # the worth of a baseline taken from the running mean, so that learning soon improves on it
REFRESH_SHARE = 0.05  # the factors are renewed when this share of the weight is new,
SOONEST, LATEST = 5, 200  # but within these bounds, which grow with the width

# What is added to each sensor's variance
RIDGE = 0.06  # no relation between sensors is trusted beyond a quarter of an sd
SHRINK = 0.25  # and less while there are few records for each sensor
WANDER = 0.5  # the baseline may be wrong by as much as it has been lately
SPAN = (0.01, 0.005)  # by view: a move under a tenth of the sensor's long-run sd is no news
BURST = (0.05, 0.2)  # by view: a sensor given to bursts may burst again
MOST_KURTOSIS = 100.0  # one burst in a long calm is not a habit
COARSE = 0.003  # times the squared step: gives a sensor that has hardly changed a scale

# The law
LEAST_TAIL = 8.0  # degrees of freedom; a heavier tail would let no fault score high
LAW_AFTER = 30  # records before the distances are used, and before the fit is
LAW_MEMORY, LEAST_LAW_MEMORY = 0.25, 50.0  # a share of the weight, since early distances came from a worse model
LAW_CLIP = 30.0  # the most that one record's F counts for
FIRST_CHANGE = 10.0  # the score of a constant sensor's first change

# Evidence
PAGE = 40.0  # one record gives at most half of it, unless it is broad
STORED = 1.5  # pages' worth that can be stored, so a fault that flickers stays one episode
SLACK = 2.1  # a score below this takes evidence away
SLACK_UP_TO = 3.1  # the threshold above which the slack rises with it, so that a smaller alpha also pages less
SEVERE_FROM, SEVERE = 4.0, 8.0  # a level score above this counts this many times, so a short severe fault pages
ECHO = 0.8  # a shift whose distance² falls to this share of the last is dying down, and is no evidence
SEVERAL, BROAD = 3, 4.0  # this many sensors, this many sd off, make a record broad
LEAVE = 1.25  # while a page's evidence is stored, `alarm` stays on down to this score

# Incidents
OWN = 3.0  # sd at which a sensor is part of a new incident, and within which it is home
PLAIN = 4.0  # sd at which a fault shows in the sensor alone, and not only in its relation to the others
SETTLE = 20  # records in which further sensors join an incident instead of starting one
SECOND, SECOND_RECORDS = 6.0, 4.0  # sd, and records, at which a sensor starts its own incident while another is loud
STEP = 1.5  # a departure within this many of a coarse sensor's steps is its next level
BACK = 30.0  # the evidence of a return that resolves an incident
SLOW_BACK = 50.0  # the same for a drift or an adopted incident
ROAM = 0.25  # the share of a wandering sensor's long-run variance that is allowed for in "back"
ADOPT, ADOPT_SHARE = 1000, 0.1  # a loud incident is adopted after these records, or this share of the weight if more
ABSORBED = 100  # quiet records after which one that has not returned is: the baseline has taken it

# Sensor faults
DRIFT = 6.0  # long-run sd from the reference,
YOUNG = 1500.0  # and more while the history is not much longer than this
TRAIL = 0.3  # the reference's pace, against that of the long-run moments
DRIFT_EVERY, DRIFT_LOOKS = 16, 3  # records between looks, and looks in a row that page
STUCK_LEAST, STUCK_TIMES = 30.0, 4.0  # equal readings: at least this many, and this many times the longest healthy run
LIVELY, LIVELY_CHANGES = 0.2, 20.0  # a sensor "varies" if this share of its readings, and this many, were changes
COARSE_BELOW = 0.5  # it is coarse if fewer than this share were
