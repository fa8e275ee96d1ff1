"""Run every speed benchmark, or those named: python benchmarks/speed [forest live service commands]."""

import importlib
import sys

for name in sys.argv[1:] or ["forest", "live", "service", "commands"]:
    importlib.import_module(name).main()
    print(flush=True)
