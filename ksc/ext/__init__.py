"""Extending ksc: plugins, and the view of a program that their passes and backends get."""

from ksc.ext.associations import associations
from ksc.ext.overloads import overload
from ksc.ext.plugin import Plugin
from ksc.ext.view import Block, Refusal, Replacement, Step, Value

__all__ = ["Block", "Plugin", "Refusal", "Replacement", "Step", "Value", "associations", "overload"]
