# Add this to a recipe to cut the group off from every network, or on an engine with no bridge.
# Reach the router with `docker compose exec pod`.
services:
  pod:
    network_mode: none
    ports: !reset []
