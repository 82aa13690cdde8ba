from contextlib import closing

import numpy as np

from app.refit import loading
from benchmarks.cluster import generation, local_cluster
from tests.conftest import Harness
from tests.samples import shop


def test_a_cluster_that_loses_a_worker_gives_the_fits_of_one_process(postgres, monkeypatch):
    monkeypatch.setattr(loading, "SHARD_ROWS", 100)
    service = Harness(url := postgres.new_database())
    shop(service, users=[f"u{n}" for n in range(60)])
    with closing(service.database) as database, local_cluster(url, 2) as (fleet, pid):
        alone = generation(database, "pooled").vectors
        shared = generation(database, "pooled", fleet, victim=pid).vectors
    assert len(alone) == 60
    np.testing.assert_array_equal(shared, alone)
