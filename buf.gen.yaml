version: v2
clean: true
plugins:
  - local: protoc-gen-es
    out: src/rpc/generated
    opt:
      - target=ts
      - import_extension=none
