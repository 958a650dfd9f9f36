import threading
from contextlib import ExitStack, closing

import httpx
import pytest
import uvicorn

from kowairo.service.desk import Desk
from kowairo.service.server import application, listening


@pytest.fixture
def serve():
    """Starts a real server on loopback, and returns a client of it."""

    def start(path, token=None, **options):
        listener = stack.enter_context(listening("127.0.0.1", 0, token))
        desk = stack.enter_context(closing(Desk(path, **options)))
        server = uvicorn.Server(uvicorn.Config(application(desk, token), log_level="warning"))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        return stack.enter_context(httpx.Client(base_url=address, timeout=60, trust_env=False))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def client(serve, stored):
    return serve(stored)
