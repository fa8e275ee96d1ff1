"""SQLite: schema, migrations and transactions."""
