"""The nnmat command."""

from nnmat.cli.commands import main

__all__ = ["main"]
