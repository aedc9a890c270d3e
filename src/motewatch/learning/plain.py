"""Fitted models as plain arrays, which need no library to predict."""


def require(condition: object) -> None:
    """For what a model file claims."""
    if not condition:
        raise ValueError("its parts do not fit together")
