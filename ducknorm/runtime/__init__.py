"""The state folder, the process's environment, and the local servers."""
