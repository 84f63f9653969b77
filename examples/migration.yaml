# yaml-language-server: $schema=../schemas/armada.schema.json
#
# An application that must not run while its database is migrated. docs/staged-rollouts.md goes through an upgrade.
# The shop's image is made up, so rehearse it, from the repository's root:
#
#     windlass apply examples/migration.yaml --sandbox --context env=prod
---
schema: armada/Manifest/v2
metadata: {schema: metadata/Document/v1, name: example-shop}
data:
  release_prefix: example
  chart_groups: [store]
---
schema: armada/ChartGroup/v2
metadata: {schema: metadata/Document/v1, name: store}
data:
  sequenced: true
  chart_group: [database, shop]
---
schema: armada/Chart/v2
metadata: {schema: metadata/Document/v1, name: common}
data:
  release: common
  namespace: example
  source: {type: local, location: examples/charts, subpath: common}
---
schema: armada/Chart/v2
metadata: {schema: metadata/Document/v1, name: database}
data:
  release: database
  namespace: example
  source: {type: local, location: examples/charts, subpath: database}
  dependencies: [common]
  protected: {continue_processing: false}
  wait:
    labels: {release: example-database}
  test: {enabled: false}
  values:
    password: change-this-example
---
schema: armada/Chart/v2
metadata:
  schema: metadata/Document/v1
  name: shop
  rollout:
    version: 1
    strategy: recreate
    actions:
      - name: back-up
        when: pre
        where: {env: ["!dev"]}
        pod: {from: deployment/example-shop, command: [shop, backup]}
      - name: migrate
        when: mid
        timeout: 1800
        pod: {from: deployment/example-shop, command: [shop, migrate]}
      - name: smoke-test
        when: post
        attempts: 3
        pod: {from: deployment/example-shop, command: [shop, check, "http://example-shop:8080"]}
data:
  release: shop
  namespace: example
  source: {type: local, location: examples/charts, subpath: shop}
  dependencies: [common]
  wait:
    labels: {release: example-shop}
  test: {enabled: false}
  values:
    image: registry.example.com/shop:1.0
