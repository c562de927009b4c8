//! Runs the calls in the docs with real grpcurl.
