# yaml-language-server: $schema=../schemas/armada.schema.json
#
# A small site. Run it from the repository's root, since local paths are relative to the working directory:
#
#     windlass apply examples/site.yaml --sandbox
---
schema: armada/Manifest/v2
metadata:
  schema: metadata/Document/v1
  name: example-site
data:
  release_prefix: example
  chart_groups: [storage, web]
---
schema: armada/ChartGroup/v2
metadata:
  schema: metadata/Document/v1
  name: storage
data:
  description: One chart at a time
  sequenced: true
  chart_group: [database, cache]
---
schema: armada/ChartGroup/v2
metadata:
  schema: metadata/Document/v1
  name: web
data:
  description: All charts at once, when storage is ready
  chart_group: [blog, docs]
---
# A library. No group lists it, so it is only ever a dependency.
schema: armada/Chart/v2
metadata:
  schema: metadata/Document/v1
  name: common
data:
  release: common
  namespace: example
  source: {type: local, location: examples/charts, subpath: common}
---
schema: armada/Chart/v2
metadata:
  schema: metadata/Document/v1
  name: database
data:
  release: database
  namespace: example
  source: {type: local, location: examples/charts, subpath: database}
  dependencies: [common]
  protected:
    continue_processing: false
  wait:
    timeout: 600
    labels: {release: example-database}
  values:
    password: change-this-example
    storage: 2Gi
---
schema: armada/Chart/v2
metadata:
  schema: metadata/Document/v1
  name: cache
data:
  release: cache
  namespace: example
  source: {type: local, location: examples/charts, subpath: cache}
  dependencies: [common]
  wait:
    labels: {release: example-cache}
  values:
    megabytes: 128
---
schema: armada/Chart/v2
metadata:
  schema: metadata/Document/v1
  name: blog
data:
  release: blog
  namespace: example
  source: {type: local, location: examples/charts, subpath: blog}
  dependencies: [common]
  wait:
    labels: {release: example-blog}
  values:
    replicas: 2
    title: Notes from the engine room
---
schema: armada/Chart/v2
metadata:
  schema: metadata/Document/v1
  name: docs
data:
  release: docs
  namespace: example
  source: {type: local, location: examples/charts, subpath: docs}
  dependencies: [common]
  wait:
    labels: {release: example-docs}
