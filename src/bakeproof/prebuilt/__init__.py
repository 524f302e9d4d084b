"""What a build compiles ahead for each device, and how a server finds it."""
