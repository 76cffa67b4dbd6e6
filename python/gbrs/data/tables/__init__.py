"""Adapters that give every supported input type one table interface."""
