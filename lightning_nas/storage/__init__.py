"""What is kept on disk: the journal, run and study folders, and the checks that guard them."""
