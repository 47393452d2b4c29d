"""Which stages' records a key has, and which each of its modes has."""

from detector.model.runtime.records import Count, Flag, Record, cache, live, stage
from detector.model.stages.charts import Charts
from detector.model.stages.context import Context
from detector.model.stages.duties import Duties
from detector.model.stages.gaussian import Gaussian
from detector.model.stages.history import History
from detector.model.stages.incidents import Incidents, Relations
from detector.model.stages.projection import Projection
from detector.model.stages.reading import Readings
from detector.model.stages.sample import Sample
from detector.model.stages.scaling import Scaling
from detector.model.stages.stuck import Runs
from detector.model.stages.views.record import Views


class Machine(Record):
    """One key's sensors and incidents, which all its modes share."""

    readings: Readings = stage()
    runs: Runs = stage("series")
    incidents: Incidents = stage()


class Model(Record):
    """One key in one operating mode. It has a place for each of the key's sensors."""

    mode: int = cache()  # a hash
    following: int = cache()  # the address of the key's next model, or 0
    dims: Count = cache()
    projected: Flag = cache()
    disposable: Flag = cache()  # a copy, whose factors may be renewed for a batch that only peeks
    records: int  # taken so far, which count toward the warm-up
    warmup: int
    review_from: int  # the count of records from which a sample for its context may begin
    used: int = live()  # the key's count of rows when it was last in this mode
    scaling: Scaling = stage()
    gaussian: Gaussian = stage("single")
    views: Views = stage("series")
    history: History = stage("series")
    duties: Duties = stage("series")
    relations: Relations = stage()
    projection: Projection = stage("projected")
    drivers: Context = stage("drivers", features="drivers", sources="driver_columns")
    peers: Context = stage("peers", features="peers", sources="peer_columns")
    charts: Charts = stage("charted")
    sample: Sample = stage("sample")
