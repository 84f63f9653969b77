schema: armada/Chart/v1
metadata: {schema: metadata/Document/v1, name: kit}
data:
  chart_name: kit
  release: kit
  namespace: rec-migration
  source: {type: local, location: charts, subpath: kit}
  dependencies: []
---
schema: armada/Chart/v1
metadata: {schema: metadata/Document/v1, name: shop}
data:
  chart_name: shop
  release: shop
  namespace: rec-migration
  source: {type: local, location: charts, subpath: shop}
  dependencies: [kit]
  wait:
    timeout: 120
    native: {enabled: false}
    resources: [{type: deployment, labels: {app: web}}]
  values:
    motd: second
    conf: {workers: 4, ratio: 0.12345678901234568, gone: null, never_there: null}
---
schema: armada/ChartGroup/v1
metadata: {schema: metadata/Document/v1, name: all}
data: {chart_group: [shop]}
---
schema: armada/Manifest/v1
metadata: {schema: metadata/Document/v1, name: site}
data: {release_prefix: mig, chart_groups: [all]}
