"""The options of every subcommand. These modules import no large library, so that `--help` is fast."""
