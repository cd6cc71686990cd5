"""What an agent keeps between runs: episodes with their lessons, documents, and a graph of facts."""
