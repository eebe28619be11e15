"""A message that its logger would drop costs one test. Any other fails, if the call gets there."""

import logging

from ksc.python.dispatch import overload
from ksc.python.operations import text


@overload(logging.Logger.getEffectiveLevel)
def effective_level(logger):
    if logger.parent is None:
        return logger.level
    return logger.level or effective_level(logger.parent)


@overload(logging.Logger.isEnabledFor)
def is_enabled_for(logger, level):
    is_off = logger.disabled or logger.manager.disable >= level
    return not is_off and level >= effective_level(logger)


@overload(logging.Logger.log)
def log(logger, level, msg, *args, **named):
    if is_enabled_for(logger, level):
        advice = "Raise the logger's level, or log outside."
        text.unsupported_here("compiled code cannot write to a log", advice)


def _at(level):
    return lambda logger, msg, *args, **named: log(logger, level, msg)


for _name in ("debug", "info", "warning", "error", "critical"):
    overload(getattr(logging.Logger, _name))(_at(getattr(logging, _name.upper())))
