"""Running the service on uvicorn."""

import gc
import socket
from contextlib import suppress
from dataclasses import replace

import uvicorn

from anomaly import __version__
from anomaly.errors import AnomalyError, SettingError
from anomaly.live.store import Store
from anomaly.service.app import Service
from anomaly.service.connection import Connection
from anomaly.service.logs import log, logging_to_stderr
from anomaly.service.notifier import Notifier
from anomaly.service.options import ServiceOptions, is_loopback

_STOP_SECONDS, _LAST_PATIENCE_SECONDS = 10, 1.0
# Uvicorn's 5 seconds would close a connection just as a regular sender, or a proxy that idles for 60, uses it again.
_IDLE_SECONDS = 75
_OPEN_FILES = 65_536


class _Uvicorn(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("stopping; requests under way have %d seconds to finish", _STOP_SECONDS)
        await super().shutdown(sockets)


class Server:
    """Binds at once, so that a bad address is reported before any slow work. `run` then serves until stopped."""

    def __init__(self, store: Store, address: str, options: ServiceOptions) -> None:
        host, _, port = address.rpartition(":")
        host = host.strip("[]") or "127.0.0.1"
        if not port.isdecimal() or int(port) > 65_535:
            raise SettingError(f"--addr must be HOST:PORT; got {address!r}")
        if not is_loopback(host):
            if not options.token:
                raise SettingError(f"{host} can be reached from other machines, so set a token in ANOMALY_TOKEN")
            options = replace(options, allowed_hosts=(*options.allowed_hosts, host, socket.gethostname()))
        self._service, self._database = Service(store, options), store.sessions.database
        self._options, self._notifier = options, Notifier(store, options, self._service.counts)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._listener = socket.create_server((host, int(port)), family=family, backlog=2048)
        except OSError as error:
            raise AnomalyError(f"cannot bind {address}: {error}") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._listener.getsockname()[1]}"

    def run(self) -> None:
        config = uvicorn.Config(
            self._service,
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        _allow_many_connections()
        gc.freeze()  # full collections would otherwise walk all of Numba's objects, in the middle of requests
        with logging_to_stderr(self._options):
            log.info("anomaly %s started; %s", __version__, _summary(self._options))
            try:
                with self._listener, suppress(KeyboardInterrupt), self._notifier:
                    _Uvicorn(config).run([self._listener])
            finally:
                # No request is left to answer, and each queued write would wait its minute for a locked store.
                self._database.patience_seconds = _LAST_PATIENCE_SECONDS
                log.info("stopped")


def _allow_many_connections() -> None:
    """Each is an open file, of which a shell allows 1,024 or fewer until asked. Those past it are dropped unseen."""
    with suppress(ImportError, OSError, ValueError):  # Windows has no such limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def _summary(options: ServiceOptions) -> str:
    tokens = "full and ingest" if options.ingest_token else "full" if options.token else "none"
    return f"tokens: {tokens}; webhooks: {', '.join(form for form, _ in options.webhooks) or 'none'}"


def load_kernels() -> None:
    """Take the time of loading, or of a first compile, before any request has to."""
    import scipy.special  # noqa: F401 - for the monitor, whose first review comes a second after the start

    with Store(":memory:") as store:
        points = [{"number": float(n), "other": float(-n), "category": "ab"[n % 2]} for n in range(6)]
        # With this margin a forest flags, and has to give its reasons.
        store.model("warm_up", min_points=5, margins={"daily": -1.0}).ingest_many(points)
