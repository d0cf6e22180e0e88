"""What it takes to fit in another process exactly as in the calling one."""
