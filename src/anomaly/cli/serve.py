"""The `serve` verb."""

import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from anomaly.cli.common import lasting, settings_from_flags
from anomaly.cli.output import note
from anomaly.errors import SettingError, StoreError
from anomaly.live.store import Store
from anomaly.service.options import ServiceOptions
from anomaly.service.server import Server, load_kernels

_CHECKPOINT_SECONDS = 15
_WEBHOOK_FLAGS = {"json": "webhook", "slack": "slack_webhook", "alertmanager": "alertmanager"}


@lasting()
def serve(arguments: Namespace) -> None:
    options = service_options(arguments)
    with Store(
        arguments.store, cache_bytes=arguments.cache_mb << 20, background_training=True, max_models=arguments.max_models
    ) as store:
        server = Server(store, arguments.addr, options)
        load_kernels()
        pages = options.webroot or ("packaged" if options.dashboard else "none")
        note(f"store {store.folder or 'in memory'}; pages {pages}; listening on {server.url}")
        try:
            server.run()
        finally:
            if store.folder:
                with suppress(StoreError):  # nothing is lost: the next start is only slower
                    store.checkpoint(_CHECKPOINT_SECONDS)


def service_options(arguments: Namespace) -> ServiceOptions:
    for flag, least in (("cache_mb", 0), ("max_models", 1), ("max_body_mb", 1)):
        if (value := getattr(arguments, flag)) < least:
            raise SettingError(f"--{flag.replace('_', '-')} must be {least} or more; got {value}")
    webroot = None if arguments.no_dashboard else arguments.webroot or os.environ.get("ANOMALY_WEBROOT")
    for flag, folder in (("--webroot", webroot), ("--data-dir", arguments.data_dir)):
        if folder and not Path(folder).is_dir():
            raise SettingError(f"{flag} {folder} is not a folder")
    columns = {} if arguments.max_columns is None else {"max_columns": arguments.max_columns}
    webhooks = (
        (form, address)
        for form, flag in _WEBHOOK_FLAGS.items()
        for address in (*getattr(arguments, flag), *os.environ.get(f"ANOMALY_{flag.upper()}", "").split())
    )
    return ServiceOptions(
        token=os.environ.get("ANOMALY_TOKEN", "").strip() or None,
        ingest_token=os.environ.get("ANOMALY_INGEST_TOKEN", "").strip() or None,
        allowed_hosts=tuple(arguments.allowed_host),
        data_dir=arguments.data_dir,
        webroot=Path(webroot) if webroot else None,
        new_models=settings_from_flags(arguments) | columns,
        dashboard=not arguments.no_dashboard,
        max_body_bytes=arguments.max_body_mb << 20,
        webhooks=tuple(dict.fromkeys(webhooks)),
        public_url=arguments.public_url,
        chance_notices=arguments.chance_notices,
    )
