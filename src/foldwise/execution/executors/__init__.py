"""The places where tasks can run, each behind the one `Executor` interface."""
