"""From a name to an environment: discovery, options, plugins and digests."""
