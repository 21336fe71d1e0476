"""The wire formats, one module each: how a request is spelled for a service, and how its response is read.

Each module has `write_request` and `read_reply`, and knows nothing of endpoints, keys or HTTP. `read_reply` raises
`Transient` for a reply that the service itself spoiled, and a built-in error such as `KeyError` for a misshapen one.

The formats that a recorded program can speak also have the service's side: `read_request`, `add_instruction`,
`write_reply` and `write_stream`.
"""
