"""Where the server is and which key it gets: from arguments, then variables, then the local server's data folder."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from agent_reach._errors import InvalidRequest, Unavailable

FilePath = str | os.PathLike[str]

_ADDRESS = re.compile(r"(?:(?P<scheme>grpcs?|https?)://)?(?P<host>\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?/?")
_LOOPBACK = ("127.0.0.1:", "localhost:", "[::1]:")
MESSAGE_BYTES = 64 * 1024 * 1024
_OPTIONS = (
    ("grpc.max_receive_message_length", MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Despite its name this is the time allowed for one attempt to connect. The default, 20 s, would stall failover.
    ("grpc.min_reconnect_backoff_ms", 3000),
    # A new channel must mean a new connection, which a load balancer can give to another replica.
    ("grpc.use_local_subchannel_pool", 1),
)


@dataclass(frozen=True)
class Endpoint:
    """One address, with what is needed to talk to it."""

    address: str
    api_key: str = field(repr=False)
    credentials: grpc.ChannelCredentials | None

    def dial(self) -> grpc.Channel:
        # A proxy named in the environment must not be handed traffic, and keys, meant for this machine.
        options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not self.address.startswith(_LOOPBACK)))]
        if self.credentials:
            return grpc.secure_channel(f"dns:///{self.address}", self.credentials, options)
        return grpc.insecure_channel(f"dns:///{self.address}", options)


class Endpoints:
    """What the caller asked for. The local server is looked up at each use, since it may start later or move."""

    def __init__(
        self,
        address: str | None,
        api_key: str | None,
        tls: bool,
        ca_file: FilePath | None,
        cert_file: FilePath | None,
        key_file: FilePath | None,
    ) -> None:
        listed = (address or os.environ.get("REACH_ADDRESS", "")).split(",")
        self._addresses = [_parse(item.strip()) for item in listed if item.strip()]
        self._api_key = (os.environ.get("REACH_API_KEY", "") if api_key is None else api_key).strip()
        # An empty key is often an unset variable, and must not turn into the admin's.
        self._may_borrow_key = api_key is None and "REACH_API_KEY" not in os.environ
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise InvalidRequest("the API key has characters that no key has; copy it again")
        self._ca = _read(ca_file or os.environ.get("REACH_CA_FILE"))
        self._cert = _read(cert_file or os.environ.get("REACH_CERT_FILE"))
        self._key = _read(key_file or os.environ.get("REACH_KEY_FILE"))
        if bool(self._cert) != bool(self._key):
            raise InvalidRequest("a client certificate needs both cert_file and key_file")
        self._tls = tls or bool(self._ca or self._cert)
        self._folder = Path(os.environ.get("REACH_DATA_DIR") or "~/.agent-reach").expanduser()

    def __len__(self) -> int:
        return len(self._addresses) or 1

    def resolve(self, index: int) -> Endpoint:
        address, tls = self._addresses[index] if self._addresses else ("", False)
        api_key, ca = self._api_key, self._ca
        try:
            local = json.loads((self._folder / "server.json").read_bytes())
            if address.replace("localhost:", "127.0.0.1:") in ("", local["address"]):
                address, ca = local["address"], ca or _read(local.get("ca_file"))
                if self._may_borrow_key:
                    api_key = (self._folder / "admin.key").read_text().strip()
        except (OSError, ValueError, KeyError):
            pass
        if not address:
            error = Unavailable(
                f"no local server is running (looked in {self._folder}); "
                "start one with `reach serve`, or set REACH_ADDRESS and REACH_API_KEY"
            )
            error.delivered = False
            raise error
        secure = tls or self._tls or ca
        return Endpoint(address, api_key, grpc.ssl_channel_credentials(ca, self._key, self._cert) if secure else None)


def _parse(address: str) -> tuple[str, bool]:
    parts = _ADDRESS.fullmatch(address)
    if not parts or int(parts["port"] or 0) > 65535:
        raise InvalidRequest(f"the address {address!r:.200} is not host:port or grpcs://host:port")
    port = parts["port"] or (443 if parts["scheme"] == "https" else 7420)
    return f"{parts['host']}:{port}", parts["scheme"] in ("grpcs", "https")


def _read(path: FilePath | None) -> bytes | None:
    try:
        return Path(path).expanduser().read_bytes() if path else None
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None
