"""How rows are laid out for compiled loops, and shared among threads."""
