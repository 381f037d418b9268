"""Everything needed to run on one machine: OpenSearch, Spark SQL and a source to play with."""
