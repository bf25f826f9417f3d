"""Where trials run: on this machine's cores, or on a Dask cluster."""

import contextlib
import signal
from collections.abc import Iterator

import joblib

from kf_fusion.errors import InputError

CONNECT_TIMEOUT = 10  # s


@contextlib.contextmanager
def workers(address: str | None) -> Iterator[joblib.Parallel]:
    with (
        _cluster(address) if address else _cores(),
        joblib.Parallel(n_jobs=-1, batch_size=1) as parallel,
    ):
        yield parallel


@contextlib.contextmanager
def _cores() -> Iterator[None]:
    # Ctrl-C reaches every process of the terminal. Workers that start now inherit deafness to
    # it, and leave the answer to us. For that moment we are deaf too.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        joblib.Parallel(n_jobs=-1)(joblib.delayed(int)() for _ in range(joblib.cpu_count()))
    finally:
        signal.signal(signal.SIGINT, handler)
    yield


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--dask needs Dask; run `pip install 'kf_fusion[dask]'`") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT)
    except (OSError, ValueError):
        raise InputError(
            f"no Dask scheduler answers at {address}; give --dask the address that "
            "`dask scheduler` prints"
        ) from None
    with client:
        if not client.nthreads():
            raise InputError(f"the cluster has no workers; run `dask worker {address}`")
        with joblib.parallel_backend("dask"):
            yield
