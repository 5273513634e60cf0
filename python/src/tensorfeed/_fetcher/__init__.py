"""The process that talks to the service for a trainer. Only this package imports gRPC."""
