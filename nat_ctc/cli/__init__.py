"""One thin module for each subcommand. Each imports its dependencies only when it runs, to keep start-up fast."""
