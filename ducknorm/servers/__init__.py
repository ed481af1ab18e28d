"""Local servers, as child processes that cannot outlive their parent."""
