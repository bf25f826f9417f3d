"""`replay --report`: one HTML page that says how a replay went."""
