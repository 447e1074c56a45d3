"""What is Kueue's on the wire: decoding, reads, the cache of groups, dumps, the one write."""
