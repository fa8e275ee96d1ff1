"""The verbs that manage models."""

from argparse import Namespace
from typing import Any

import msgspec

from anomaly.cli.common import existing_model, existing_store, settings_from_flags
from anomaly.cli.output import print_indented
from anomaly.errors import NotTrainedError, SettingError
from anomaly.live.description import settings_shown
from anomaly.live.points import as_number


def list_names(arguments: Namespace) -> None:
    with existing_store(arguments) as store:
        for name in store.names():
            print(name)


def info(arguments: Namespace) -> None:
    with existing_model(arguments) as (_, model):
        print_indented(model.metadata())


def train(arguments: Namespace) -> None:
    with existing_model(arguments) as (_, model):
        try:
            print(f"trained on {model.train()} points")
        except NotTrainedError:
            raise NotTrainedError("not enough data to train") from None


def reset(arguments: Namespace) -> None:
    with existing_model(arguments) as (_, model):
        model.reset()
    print("reset")


def retire(arguments: Namespace) -> None:
    with existing_model(arguments) as (store, model):
        model.metadata()  # refuses an unknown name, which `retire` would pass over
        store.retire([model.name])
    print("retired")


def remove(arguments: Namespace) -> None:
    with existing_model(arguments) as (store, model):
        store.delete(model.name)
    print("deleted")


def config(arguments: Namespace) -> None:
    changes = settings_from_flags(arguments)
    for key, text in arguments.pairs.items():
        _set_nested(changes, key, _setting_value(text))
    with existing_model(arguments, new_store=bool(changes)) as (store, model):
        if changes:
            store.model(model.name).configure(**changes)
        print_indented(settings_shown(model.metadata()))


def _setting_value(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        number = as_number(text)
        return text if number is None else number


def _set_nested(changes: dict[str, Any], key: str, value: Any) -> None:
    # A column's name may itself hold dots.
    *parents, last = key.split(".", 1 if key.startswith(("column_types.", "direction.", "min_deviation.")) else -1)
    for parent in parents:
        changes = changes.setdefault(parent, {})
        if not isinstance(changes, dict):
            raise SettingError(f"{parent} is set twice, once whole and once through {key}")
    changes[last] = value
