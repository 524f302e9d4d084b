"""A team's requirements: locked against a base, and fetched on the host for a build."""
