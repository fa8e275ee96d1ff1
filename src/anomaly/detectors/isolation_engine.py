"""Chooses where a forest scores in bulk."""


def describe_engine() -> str:
    return "cpu"
