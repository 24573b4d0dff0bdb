mcpServers:
  notes:
    command: python
    args: ["${{ sync_workdir }}/server.py"]
