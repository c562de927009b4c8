version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  # The AIPs return the resource itself, or Empty, where buf wants a response type per method.
  except:
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
