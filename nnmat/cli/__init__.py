"""The nnmat command."""

from nnmat.cli.commands import main, program

__all__ = ["main", "program"]
