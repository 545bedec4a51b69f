"""What people and DAG managers ask of the schedd: submits, actions, edits and queries."""
