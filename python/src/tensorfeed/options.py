# `npm run api` writes this file from the TypeScript API.
from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class TlsOptions(TypedDict, total=False):
    ca: str | bytes | PathLike[str]
    """The authorities that servers' certificates must come from. Default: `client_ca`, or else the system's.
    """
    cert: str | bytes | PathLike[str]
    """This side's certificate, followed by its chain. A server needs one, and so does a client under mutual TLS.
    """
    key: str | bytes | PathLike[str]
    """That certificate's private key, with no passphrase.
    """
    client_ca: str | bytes | PathLike[str]
    """On a server, turns mutual TLS on: callers need a certificate from one of these authorities.
    """
    server_name: str
    """The name to expect in every server's certificate. Default: the host of the address that is called.
    """


class DistributeOptions(TypedDict, total=False):
    processing_mode: Literal["distributed_epoch", "parallel_epochs"]
    """'distributed_epoch', the default: workers share the work of one epoch. 'parallel_epochs': each gives a whole
    epoch.
    """
    job_name: str
    """Readers with one name share one job: each element goes to one of them.
    """
    consumer_index: int
    """With `num_consumers` and `job_name`, coordinates reads: at each step all readers get neighbours from one
    worker.
    """
    num_consumers: int
    compression: Literal["none", "lz4", "zstd", "snappy", "auto"]
    """Default: 'auto', which compresses only where the link is slow enough for that to pay.
    """
    max_outstanding_requests: int
    """Bounds the splits that are fetched ahead or, under parallel_epochs, the elements from each worker.
    """
    max_buffered_bytes: int
    """Bounds what is fetched ahead. Default: 32 MiB for each worker thread, from 64 MiB to 2 GiB.
    """
    dashboard_port: int
    """With service 'local', serves its status page on this port, or on any free one for 0, and logs the address.
    """
    connect_timeout_ms: float
    """How long to wait for an absent dispatcher, worker or consumer. Default: 120,000.
    """
    liveness_timeout_ms: float
    """A server that answers no ping for this long is taken for dead. Default: 6000.
    """
    token: str
    """The secret that all servers and readers of a service share. Default: from TENSORFEED_TOKEN_FILE or
    TENSORFEED_TOKEN.
    """
    tls: bool | TlsOptions
    """Encrypts, and checks servers' certificates. `True`, which grpcs:// implies, takes the files from
    TENSORFEED_TLS_*.
    """


class RegisterOptions(TypedDict, total=False):
    dataset_id: str
    """Default: one that follows from the pipeline.
    """
    element_spec: (
        Mapping[str, Any]
        | Sequence[Mapping[str, Any] | Sequence[Any] | None]
        | Mapping[str, Mapping[str, Any] | Sequence[Any] | None]
        | None
    )
    """What `element_spec()` gives the dataset's readers.
    """
    compression: Literal["none", "lz4", "zstd", "snappy", "auto"]
    """For readers that name none. Default: 'auto'.
    """
    connect_timeout_ms: float
    """How long to wait for an absent dispatcher, worker or consumer. Default: 120,000.
    """
    liveness_timeout_ms: float
    """A server that answers no ping for this long is taken for dead. Default: 6000.
    """
    token: str
    """The secret that all servers and readers of a service share. Default: from TENSORFEED_TOKEN_FILE or
    TENSORFEED_TOKEN.
    """
    tls: bool | TlsOptions
    """Encrypts, and checks servers' certificates. `True`, which grpcs:// implies, takes the files from
    TENSORFEED_TLS_*.
    """


class SplitOptions(TypedDict, total=False):
    seed: int
    """Another seed gives another split. Default: 0, whatever the pipeline's seed.
    """
    key: str
    """A field, as in 'user.id'. Elements with one value of it go to one part. Default: each goes by its place.
    """
