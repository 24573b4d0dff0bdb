"""The environments that come with the core: `qa` and `mix`."""
