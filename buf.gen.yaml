# `buf generate` makes the Python example's stubs. docs/languages.md says how to run it.
version: v2
plugins:
  - protoc_builtin: python
    # The gRPC generator is built into this protoc. It is no plugin, so it needs its own flag.
    protoc_path: [python, -m, grpc_tools.protoc, --grpc_python_out=docs/examples/python]
    out: docs/examples/python
  - local: protoc-gen-mypy
    out: docs/examples/python
  - local: protoc-gen-mypy_grpc
    out: docs/examples/python
