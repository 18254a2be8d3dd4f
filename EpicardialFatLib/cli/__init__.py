"""The `epicardial-fat` command, with one module per subcommand, and the panel's worker process."""
