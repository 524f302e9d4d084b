"""The steps of the CI pipeline that are not commands of their own."""
