"""The small core: records, errors, hooks, `Env`, `Rollout`, tools and answers. It imports only the plumbing."""
