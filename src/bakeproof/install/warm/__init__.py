"""The build steps that do ahead of time what a server would do in every new container."""
