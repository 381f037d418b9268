"""Apply GoldenGate trail chunks to OpenSearch and Delta tables, in any order."""
