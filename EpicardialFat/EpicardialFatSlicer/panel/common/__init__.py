"""Panel code that every analysis shares: the context, dialogs, shortcuts, editors and the worker process."""
