"""Speed, memory and accuracy, side by side with peers. Run with `make bench`."""
