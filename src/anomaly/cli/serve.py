"""The `serve` verb."""

import os
from argparse import Namespace
from pathlib import Path

from anomaly.cli.common import note, settings_from_flags, unwinding_on_sigterm
from anomaly.errors import SettingError
from anomaly.live.store import Store
from anomaly.service.options import ServiceOptions
from anomaly.service.server import Server, load_kernels


@unwinding_on_sigterm()
def serve(arguments: Namespace) -> None:
    webroot = None if arguments.no_dashboard else arguments.webroot or os.environ.get("ANOMALY_WEBROOT")
    for flag, folder in (("--webroot", webroot), ("--data-dir", arguments.data_dir)):
        if folder and not Path(folder).is_dir():
            raise SettingError(f"{flag} {folder} is not a folder")
    options = ServiceOptions(
        token=os.environ.get("ANOMALY_TOKEN"),
        allowed_hosts=tuple(arguments.allowed_host),
        data_dir=arguments.data_dir,
        webroot=Path(webroot) if webroot else None,
        new_models=settings_from_flags(arguments),
    )
    with Store(arguments.store, cache_bytes=arguments.cache_mb << 20, background_training=True) as store:
        server = Server(store, arguments.addr, options)
        load_kernels()
        note(f"store {store.folder or 'in memory'}; web root {webroot or 'none'}; listening on {server.url}")
        server.run()
