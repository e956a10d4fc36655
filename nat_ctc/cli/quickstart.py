def quickstart(): pass
