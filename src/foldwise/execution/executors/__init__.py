"""Where units run when not in the caller's own thread: other threads, processes, Dask or a joblib backend."""
