"""Message passing between the workers of one fit, over Dask's own ports and TLS settings.

Each pair of workers keeps one connection open. The worker's event loop serves it, and the training
thread blocks on queues. Heartbeats distinguish a slow peer from a lost one.
"""

import asyncio
import queue
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from distributed.comm import connect
from distributed.protocol import to_serialize
from numpy.typing import NDArray

HEARTBEAT_INTERVAL_SECONDS = 2.0
MAX_MISSED_HEARTBEATS = 10

_MAX_INLINE_MESSAGE_BYTES = 65_536
_HANDLER_NAME = "gbrs_transport"
# Control messages are integers, whereas data messages are bytes.
_HEARTBEAT = 0
_CLOSE = 1

type _Message = bytes | int


class WorkerLostError(RuntimeError):
    """Raised if a worker leaves or stops responding during training, so that there is no model."""


class PeerConnection:
    """The connection to one other worker.

    Attributes
    ----------
    outbox : asyncio.Queue
        The messages to send. Only the event loop may access it.
    inbox : queue.SimpleQueue
        The received data messages. `None` marks the end of the connection.
    """

    def __init__(self, address: str) -> None:
        self.address = address
        self.outbox: asyncio.Queue[_Message] = asyncio.Queue()
        self.inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._missed_heartbeat_count = 0

    async def serve(self, comm: Any) -> None:
        """Exchange messages until both sides have closed the connection, or it is lost."""
        io_tasks = asyncio.gather(self._send_messages(comm), self._receive_messages(comm))
        try:
            while self._missed_heartbeat_count < MAX_MISSED_HEARTBEATS and not io_tasks.done():
                await asyncio.wait([io_tasks], timeout=HEARTBEAT_INTERVAL_SECONDS)
                # Counting intervals instead of elapsed time keeps a local stall from timing out
                # the peer.
                self._missed_heartbeat_count += 1
                self.outbox.put_nowait(_HEARTBEAT)
        finally:
            self.close()
            comm.abort()

    def close(self) -> None:
        """Notify the peer, and unblock the training thread. Call this on the event loop."""
        self.inbox.put(None)
        self.outbox.put_nowait(_CLOSE)

    async def _send_messages(self, comm: Any) -> None:
        message: _Message = _HEARTBEAT
        with suppress(OSError):
            while message != _CLOSE:
                message = await self.outbox.get()
                if isinstance(message, bytes) and len(message) > _MAX_INLINE_MESSAGE_BYTES:
                    # Dask sends an array as a separate frame, without copying it.
                    await comm.write([to_serialize(np.frombuffer(message, np.uint8))])
                else:
                    await comm.write([message])

    async def _receive_messages(self, comm: Any) -> None:
        with suppress(OSError):
            while not _is_control_message(message := (await comm.read())[0], _CLOSE):
                self._missed_heartbeat_count = 0
                if not _is_control_message(message, _HEARTBEAT):
                    self.inbox.put(message)
        # The first worker to close a connection ends the fit.
        self.close()


class DaskTransport:
    """The `Transport` of one worker in one fit. It must be created on the worker's event loop.

    Attributes
    ----------
    peers : dict of int to PeerConnection
        The connection to each other worker, by rank.
    tasks : list of asyncio.Task
        The tasks that serve outgoing connections. The event loop only references them weakly.
    exchange_count, bytes_sent : int
        Traffic statistics.
    """

    def __init__(self, local_address: str, addresses: list[str]) -> None:
        self.worker_rank = addresses.index(local_address)
        self.world_size = len(addresses)
        self.peers = {
            rank: PeerConnection(address)
            for rank, address in enumerate(addresses)
            if rank != self.worker_rank
        }
        self.tasks: list[asyncio.Task[None]] = []
        self.exchange_count = 0
        self.bytes_sent = 0
        self._loop = asyncio.get_running_loop()
        self._is_closed = False

    def send(self, messages: list[bytes]) -> None:
        """Send `messages[rank]` to each other worker. The training thread calls this."""
        if self._is_closed:
            raise WorkerLostError("the fit was canceled")
        self.exchange_count += 1
        self.bytes_sent += sum(len(messages[rank]) for rank in self.peers)

        def enqueue_messages() -> None:
            for rank, peer in self.peers.items():
                peer.outbox.put_nowait(messages[rank])

        self._loop.call_soon_threadsafe(enqueue_messages)

    def receive(self) -> list[NDArray[np.uint8] | None]:
        """Block the training thread until one message from each other worker has arrived."""
        messages: list[NDArray[np.uint8] | None] = [None] * self.world_size
        for rank, peer in self.peers.items():
            message = peer.inbox.get()
            if message is None:
                raise WorkerLostError(f"worker {peer.address} left or stopped responding")
            messages[rank] = np.frombuffer(message, np.uint8)
        return messages

    def close(self) -> None:
        """Close all connections. Any thread may call this."""
        self._is_closed = True
        for peer in self.peers.values():
            self._loop.call_soon_threadsafe(peer.close)


# Threaded workers share one process, and therefore this module.
_transports_by_worker: WeakKeyDictionary[Any, dict[str, DaskTransport]] = WeakKeyDictionary()


def get_transports(dask_worker: Any) -> dict[str, DaskTransport]:
    """Return a worker's open transports, by fit id."""
    return _transports_by_worker.setdefault(dask_worker, {})


async def listen_for_peers(fit_id: str, addresses: list[str], dask_worker: Any) -> None:
    """Create a worker's transport. The client runs this on all workers before any connects."""

    async def accept_connection(comm: Any, fit_id: str, worker_rank: int) -> None:
        transport = get_transports(dask_worker).get(fit_id)
        if transport is not None and worker_rank in transport.peers:
            await transport.peers[worker_rank].serve(comm)
        comm.abort()

    get_transports(dask_worker)[fit_id] = DaskTransport(dask_worker.address, addresses)
    dask_worker.handlers[_HANDLER_NAME] = accept_connection


async def connect_to_peers(fit_id: str, dask_worker: Any) -> None:
    """Connect a worker to each worker of a lower rank."""
    transport = get_transports(dask_worker)[fit_id]
    timeout = HEARTBEAT_INTERVAL_SECONDS * MAX_MISSED_HEARTBEATS
    local_rank = transport.worker_rank
    for rank in range(local_rank):
        peer = transport.peers[rank]
        comm = await connect(peer.address, timeout, **dask_worker.connection_args)
        await comm.write(
            {"op": _HANDLER_NAME, "fit_id": fit_id, "worker_rank": local_rank, "reply": False}
        )
        transport.tasks.append(asyncio.create_task(peer.serve(comm)))


def close_transport(fit_id: str, dask_worker: Any) -> None:
    """Close and remove a worker's transport, if it is still open."""
    if transport := get_transports(dask_worker).pop(fit_id, None):
        transport.close()


def _is_control_message(message: object, code: int) -> bool:
    # A data message can be an array, whose comparison is elementwise.
    return isinstance(message, int) and message == code
