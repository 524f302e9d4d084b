"""Live probes: the contract's imports and commands, each run in a process of its own."""
