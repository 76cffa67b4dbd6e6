"""Data generators, reference implementations and assertions shared by the tests."""
