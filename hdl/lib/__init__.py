"""RAM, register and multiplexer helpers that every block may use."""
