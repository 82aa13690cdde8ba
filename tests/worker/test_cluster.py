from contextlib import closing

import numpy as np
import pytest

from app.cli.local import free_port
from app.errors import OperatorError
from app.worker import executors as fleet
from app.worker import loading
from benchmarks.cluster import generation, local_cluster
from tests.conftest import Harness
from tests.samples import shop


def test_a_cluster_that_loses_a_worker_gives_the_fits_of_one_process(postgres, monkeypatch):
    monkeypatch.setattr(loading, "SHARD_ROWS", 100)
    service = Harness(url := postgres.new_database())
    shop(service, users=[f"u{n}" for n in range(60)])
    with closing(service.database) as database, local_cluster(url, 2) as (cluster, pid):
        alone = generation(database, "pooled").vectors
        shared = generation(database, "pooled", cluster, victim=pid).vectors
    assert len(alone) == 60
    np.testing.assert_array_equal(shared, alone)


def test_a_missing_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(fleet, "CONNECT_SECONDS", 0.2)
    cluster = fleet.Cluster(f"tcp://127.0.0.1:{free_port()}", "", None, "cpu")
    with pytest.raises(OperatorError, match="no Dask scheduler answers at tcp"), cluster.crew():
        pass
