"""The threads that watch the store for what is worth a notice, and take each notice to the webhooks."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from anomaly.errors import AnomalyError, SettingError
from anomaly.live.monitor import Monitor
from anomaly.live.store import Store
from anomaly.service.courier import Courier, Pace
from anomaly.service.logs import Throttle, log
from anomaly.service.notice_forms import NoticeForms
from anomaly.service.options import ServiceOptions
from anomaly.service.webhooks import Webhook

_STOP_PATIENCE = 1.0
_FROZEN_SECONDS = 10.0
_USUAL_PACE = Pace()


class Notifier:
    """Making one checks the options. Its threads run inside a `with` block: one reviews, and each webhook has one."""

    def __init__(self, store: Store, options: ServiceOptions, counts: Counter[str], pace: Pace = _USUAL_PACE) -> None:
        if not options.chance_notices >= 0:
            raise SettingError(f"--chance-notices must be 0 or more; got {options.chance_notices}")
        forms = NoticeForms(options.public_url)
        webhooks: dict[str, Webhook] = {}
        numbers: Counter[str] = Counter()
        for form, address in options.webhooks:
            numbers[form] += 1
            webhook = Webhook(form, address, numbers[form])
            webhooks.setdefault(webhook.key, webhook)
        self._store, self._chance_notices, self._counts, self._pace = store, options.chance_notices, counts, pace
        self._stopping = threading.Event()
        self._couriers = [Courier(store, each, forms, counts, pace, self._stopping) for each in webhooks.values()]
        self._throttle = Throttle()
        counts["notifier_errors"] += 0
        # Daemons, because nothing can interrupt a thread that is looking up a host's name.
        self._threads = [threading.Thread(target=self._review, name="anomaly-monitor", daemon=True)]
        self._threads += [
            threading.Thread(target=self._deliver, args=[each], name=f"anomaly-{each.webhook.name}", daemon=True)
            for each in self._couriers
        ]

    def __enter__(self) -> Self:
        for courier in self._couriers:
            self._save(courier)
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        # A post that is about to be answered is let finish, or the next start would send it again.
        self._join()
        for courier in self._couriers:
            courier.webhook.hang_up()
        self._join()

    def _join(self) -> None:
        deadline = time.monotonic() + _STOP_PATIENCE
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _review(self) -> None:
        clock = self._store.sessions.clock
        monitor, reviewed = Monitor(self._store, self._chance_notices), clock()
        while not self._stopping.wait(self._pace.tick):
            # No model could report while the machine slept or the process was paused, so that counts as a restart.
            if (away := clock() - reviewed) > self._pace.tick + _FROZEN_SECONDS:
                log.warning("the service stood still, or the clock jumped, for %d seconds", away)
                monitor = Monitor(self._store, self._chance_notices)
            with self._surviving("reviewing incidents"):
                monitor.review()
            reviewed = clock()

    def _deliver(self, courier: Courier) -> None:
        wait = 0.0
        while not self._stopping.wait(wait):
            wait = self._pace.tick
            with self._surviving(f"delivering to webhook {courier.webhook.name}"):
                wait = courier.step()
            self._save(courier)
        courier.release()

    def _save(self, courier: Courier) -> None:
        with self._surviving(f"saving the place of webhook {courier.webhook.name}"):
            courier.save()

    @contextmanager
    def _surviving(self, job: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._counts["notifier_errors"] += 1
            if (more := self._throttle.turn(job)) is not None:
                log.error("%s failed%s: %s", job, more, error, exc_info=not isinstance(error, AnomalyError))
