"""The web app: pages rendered on the server, over the same queries as the REST routes."""
