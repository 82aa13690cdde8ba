from contextlib import closing

import numpy as np
import pytest

from app.cli.local import free_port
from app.errors import OperatorError
from app.store import corpus
from app.worker import executors
from benchmarks.cluster import generation, local_cluster
from tests.conftest import Harness
from tests.samples import shop


def test_a_cluster_that_loses_a_worker_gives_the_fits_of_one_process(postgres, monkeypatch):
    monkeypatch.setattr(corpus, "SHARD_ROWS", 100)
    service = Harness(postgres.new_database())
    shop(service, users=[f"u{n}" for n in range(60)])
    with closing(service.database) as database, local_cluster(2) as (cluster, pid):
        alone = generation(database, "pooled").vectors
        shared = generation(database, "pooled", cluster, victim=pid).vectors
    assert len(alone) == 60
    np.testing.assert_array_equal(shared, alone)


def test_a_missing_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    cluster = executors.dask_cluster(f"tcp://127.0.0.1:{free_port()}")
    with pytest.raises(OperatorError, match="no Dask scheduler answers at tcp"), cluster:
        pass
