from contextlib import closing

import numpy as np

from app.refit import loading
from benchmarks.cluster import generation, on_cluster
from tests.conftest import Harness
from tests.samples import shop


def test_a_cluster_that_loses_a_worker_gives_the_fits_of_one_process(postgres, monkeypatch):
    monkeypatch.setattr(loading, "SHARD_ROWS", 100)
    service = Harness(url := postgres.new_database())
    shop(service, users=[f"u{n}" for n in range(60)])
    with closing(service.database) as database:
        alone, shared = generation(database, None)[2], on_cluster(database, url, 2, kill=True)[2]
    assert len(alone) == 60
    np.testing.assert_array_equal(shared, alone)
