"""What each case of a job did, by revision, for comparisons, gates and drift."""
