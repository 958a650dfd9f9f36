"""The service: requests in, records out, and a page that is made of those."""

from kowairo.service.server import serve

__all__ = ["serve"]
