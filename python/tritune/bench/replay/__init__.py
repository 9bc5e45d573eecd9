"""Search strategies, replayed on spaces whose every config has been measured."""
