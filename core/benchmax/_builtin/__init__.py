"""The environments that come with the core: `qa`, `mix`, and games with their players."""
