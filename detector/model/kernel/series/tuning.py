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
CLIP = 12.0  # sd: the most that one record can teach of a sensor
WILD = 0.01  # a lone record is not learned at all if the shift takes less than this share of it
HOLD = 0.25  # the share of a page's evidence at which learning stops
REBASED = 10.0  # the worth of a baseline taken from the running mean, so that learning soon improves on it
REFRESH_SHARE = 0.05  # the factors are renewed when this share of the weight is new,
SOONEST, LATEST = 5, 200  # but within these bounds, which grow with the width
WIDE, MOST_SPARING = 64, 4  # beyond this width factors are dear, and are renewed up to this many times less often

# What is added to each sensor's variance
RIDGE = 0.06  # a relation that may drift is not trusted beyond a quarter of an sd
WHITE, COLOURED = 1.3, 1.0  # it may once its shift is this many times white noise's, and fully at this much more
HEAVY = 30.0  # data is heavy-tailed if the level's fitted tail is below this, and then every relation may drift
NEAR_GAUSSIAN = 0.5  # but not if the sensors' kurtosis is on average this near a Gaussian's
LEAST_DOUBT = 0.01  # the share of these loads that even a white relation gets
SHRINK = 0.25  # times (d / (n + d))², for few records a sensor
WANDER = 1.0  # the baseline may be wrong by as much as it has been lately
SPAN = (0.015, 0.005)  # by view: a move under a tenth of the sensor's long-run sd is no news
BURST = (0.075, 0.2)  # by view: a sensor given to bursts may burst again
MOST_KURTOSIS = 100.0  # one burst in a long calm is not a habit
COARSE = 0.001  # times the squared step: gives a sensor that has hardly changed a scale

# The law
LEAST_TAIL = 7.5  # degrees of freedom; a heavier tail would let no fault score high
LEAST_SCALE = 0.98  # in light-tailed data: with 100 sensors, a scale 1% too high loses a fifth of the alarms
LEAST_MEAN = 0.9  # of a distance², so that a lone sensor's loads are not divided out again
EVEN = 0.8  # how far the loads are taken to shrink all dimensions alike
LAW_AFTER = 30  # records before the distances are used, and before the fit is
LAW_AFTER_EACH = 6  # and for each sensor: the distances of a younger model say little of later ones
LAW_MEMORY, LEAST_LAW_MEMORY = 0.5, 50.0  # a share of the weight, since early distances came from a worse model
DOUBT = 1.5  # the spread of a Gaussian's distances may look this much wider, over the root of their number
LAW_CLIP = 30.0  # the most that one record's F counts for
FIRST_CHANGE = 10.0  # the score of a constant sensor's first change

# Evidence
PAGE = 40.0
MOST = 0.5  # the share of it that one record can give,
MOST_ALONE = (0.25, 0.125)  # and with only one sensor far off: in light-tailed data, and in heavy
STORED = 1.4  # pages' worth that can be stored, so a fault that flickers stays one episode
SLACK = 2.1  # a score below this takes evidence away
SLACK_UP_TO = 3.1  # the threshold above which the slack rises with it, so that a smaller alpha also pages less
SEVERE_FROM, SEVERE = 4.5, 8.0  # a level score above this counts this many times, so a short severe fault pages
ECHO = 0.8  # a shift whose distance² falls to this share of the last is dying down, and is no evidence
SEVERAL, BROAD = 3, 4.0  # this many sensors, this many sd off, make a record broad
LEAVE = (1.25, 2.8)  # with a page's evidence stored, `alarm` lasts down to this: in light-tailed data, and in heavy

# Incidents
OWN = 3.0  # sd at which a sensor is part of a new incident, and within which it is home
PLAIN = 4.0  # sd at which a fault shows in the sensor alone, and not only in its relation to the others
TOGETHER = 8  # records in which even a sudden fault in another sensor is part of a new incident
SETTLE = 20  # records in which further sensors join an incident instead of starting one
SECOND, SECOND_RECORDS = 6.0, 4.0  # sd, and records, at which a sensor starts its own incident while another is loud
STEP = 1.5  # a departure within this many of a coarse sensor's steps is its next level
TIED = 2.0  # unless the other sensors divide its variance by this much
BACK = 30.0  # the evidence of a return that resolves an incident
SLOW_BACK = 50.0  # the same for a drift or an adopted incident
ROAM = 2.0  # times a wandering sensor's long-run variance that is allowed for in "back"
ADOPT = 1000  # records after which an incident is adopted
LARGE, ADOPT_SHARE = 3.0, 0.2  # or, if its sensor is this many sd off, this share of the weight if that is more
UPSET = 3  # sensors in an incident from which others that creep out of line are taken to be part of it
ABSORBED = 100  # quiet records after which one that has not returned is: the baseline has taken it

# Sensor faults
DRIFT = 4.5  # long-run sd from the reference,
YOUNG = 1200.0  # and more while the history is not much longer than this
TRAIL = 1.0  # the reference's pace, against that of the long-run moments
SETTLED = 0.2  # a sensor trends if its jitter is under this share of its variance
STEADY_HISTORY = 10_000.0  # if none did in the warm-up, they are judged as if they had been steady for this long
CREPT = 0.3  # the share of a steady sensor's shift that its slow mean must show, for a page to say `drift`
DRIFT_EVERY, DRIFT_LOOKS = 16, 3  # records between looks, and looks in a row that page
STUCK_LEAST, STUCK_TIMES = 30.0, 4.0  # equal readings: at least this many, and this many times the longest healthy run
FROZEN = 4.0  # after this many, and twice the longest, a sensor is left out of the score
LIVELY, LIVELY_CHANGES = 0.2, 20.0  # a sensor "varies" if this share of its readings, and this many, were changes
COARSE_BELOW = 0.5  # it is coarse if fewer than this share were
