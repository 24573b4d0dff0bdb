"""Endpoints, credentials and policies."""
