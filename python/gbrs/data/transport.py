"""The interface through which the workers of a distributed fit communicate."""

import pickle
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Transport(Protocol):
    """Exchanges bytes between the workers that hold the rows of one table."""

    worker_rank: int
    """The index of this worker."""
    world_size: int
    """The number of workers."""

    def send(self, messages: list[bytes]) -> None:
        """Send `messages[rank]` to each other worker."""

    def receive(self) -> list[NDArray[np.uint8] | None]:
        """Wait for one message from each other worker. The local rank's entry is `None`."""


def all_gather[Value](transport: Transport | None, value: Value) -> list[Value]:
    """Return every worker's `value`, by rank. All workers must make these calls in one order."""
    if transport is None:
        return [value]
    transport.send([pickle.dumps(value)] * transport.world_size)
    return [
        value if message is None else pickle.loads(message.data) for message in transport.receive()
    ]
