"""Validation of the `client` argument."""

from typing import Any

import distributed

# A `distributed.Client`. Dask's type annotations are not checked here.
type Client = Any


def resolve_client(client: Client | None) -> Client:
    """Return `client`, or the default client if it is `None`. It must be synchronous."""
    if client is None:
        client = distributed.get_client()
    if not isinstance(client, distributed.Client):
        raise TypeError(
            f"client has type {type(client).__name__}, but must be a distributed.Client"
        )
    if client.asynchronous:
        raise ValueError("gbrs.dask requires a client that is not asynchronous")
    return client
