"""Lets launchers start the command as a module: `torchrun -m graphpool_cli train ...`."""

from .main import main

main()
