# These are gRPC's own services, so the contract's lint rules do not apply.
version: v2
