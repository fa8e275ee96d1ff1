"""Named models: encoding, versions, verdicts and incidents."""
