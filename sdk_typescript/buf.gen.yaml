# Paths are relative to this folder. package-lock.json pins the plugin.
version: v2
clean: true
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: src/gen
    opt: [target=ts, import_extension=js]
    include_imports: true
inputs:
  - directory: ../proto
    paths:
      - ../proto/agent_reach/v1/catalog_service.proto
      - ../proto/agent_reach/v1/confirmation_service.proto
      - ../proto/agent_reach/v1/dispatch_service.proto
      - ../proto/agent_reach/v1/error_reason.proto
      - ../proto/agent_reach/v1/gateway_service.proto
      - ../proto/agent_reach/v1/host_service.proto
      - ../proto/agent_reach/v1/report_service.proto
