"""One thin module a subcommand. Each imports what it needs only when it is called."""
