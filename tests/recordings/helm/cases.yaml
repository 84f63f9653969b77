whole-metadata:
  chart:
    Chart.yaml: |
      apiVersion: v1
      NAME: full
      version: 1.10
      appVersion: 20190101.5
      description: yes
      home: https://example.test
      icon: 0x10
      sources: [a, 1.0, ~]
      keywords: [1e3, 1234e56, "1.10", 1:30, 2020-01-02]
      maintainers: [{name: 007, Email: a@example.test, url: u, role: dropped}]
      engine: gotpl
      condition: c
      tags: t
      deprecated: y
      tillerVersion: ">=2.7.0"
      kubeVersion: ">=1.10.0-0"
      annotations: {on: 0.00001, b: c}
      type: dropped
    templates: {a.yaml: "kind: A\r\n"}

files:
  chart:
    Chart.yaml: "\uFEFFname: files\r\nversion: 0.1.0\r\n"
    values.yaml: "# kept\r\na: 1\r\n"
    README.md: "a\r\nb"
    templates-extra: {values.yaml: x, Chart.yaml: x}
    templates: {a.yaml: "\uFEFFkind: A", .hidden: x, deep: {.kept: x, é b.tpl: x}, linked: -> ../pool}
    pool: {one.txt: x}
    link.txt: -> pool/one.txt
    charts:
      _skipped: {Chart.yaml: "name: skipped"}
      .hidden: x
      packed-1.0.0.tgz.prov: signature
      folder: {Chart.yaml: "name: renamed", .helmignore: "*.txt", a.txt: x, templates: {.kept: x}}
      packed-1.0.0.tgz:
        any/Chart.yaml: "name: packed"
        other/./templates/.kept: x
        any\windows\a.txt: x
        any/link: -> Chart.yaml
        any/charts/inner.tgz: {inner/Chart.yaml: "name: inner", inner/values.yaml: "a: 1"}

helmignore:
  chart:
    Chart.yaml: "name: ignoring"
    .helmignore: "# comment\n\n  *.bak  \r\nci/\n/top.txt\ndocs/*.md\n?.tmp\n[a-c]x\n[^a-c]y\n[!a]z\n\\#literal\nkept # no comment\nbroken[\n.helmignore\n"
    a.bak: x
    A.BAK: x
    top.txt: x
    a.tmp: x
    ab.tmp: x
    bx: x
    dx: x
    by: x
    dy: x
    az: x
    bz: x
    "#literal": x
    kept: x
    broken[: x
    ci: {job.txt: x}
    docs: {a.md: x, ci: x, top.txt: x, deep: {a.md: x, .b.bak: x}}
    templates: {a.yaml: "kind: A", a.bak: x}
    charts: {sub: {Chart.yaml: "name: sub", a.bak: x, top.txt: x, ci: {a: x}}}

typed-values:
  values: |
    booleans: [y, N, yes, Off, tRuE]
    quoted: ["y", "N", "1e3", "089", "0o17", "1_000", "~", "", "<<", "2020-01-02"]
    numbers: [0755, 0o17, 0x1F, 0b11, 1_000, 089, 1e3, .5, 1.10, -0.00001, 1000000, 9007199254740993, 1e21]
    text: [1:30, 2020-01-02, 2020-01-02T03:04:05Z, 1.2.3, =, 1e999, "é\t🚢\n"]
    keys: {on: a, 1: b, 1.10: c, 0x10: d}
    nothing: ~
    base: &base {a: 1, b: 1}
    merged: {a: 2, <<: *base, b: 2}
    binary: !!binary aGk=
  chart: {Chart.yaml: "name: typed", templates: {a.yaml: "kind: A"}}

conditions-and-tags:
  values: |
    tags: {front: false, back: true, odd: "false"}
    by-user: {enabled: n}
    quoted: {enabled: "false"}
    second: false
  chart:
    Chart.yaml: "name: parent"
    values.yaml: "{by-parent: {enabled: false}, beats-tags: {enabled: true}, table: {enabled: {}}, global: {g: 1}}"
    templates: {a.yaml: "kind: A"}
    requirements.yaml: |
      dependencies:
        - {name: sub, version: 1.0.0, alias: by-user, condition: by-user.enabled}
        - {name: sub, version: 1.0.0, alias: by-parent, condition: by-parent.enabled}
        - {name: sub, version: 1.0.0, alias: by-itself, condition: by-itself.optional}
        - {name: sub, version: 1.0.0, alias: quoted, condition: "quoted.enabled,second"}
        - {name: sub, version: 1.0.0, alias: table, condition: "absent,table.enabled,second"}
        - {name: sub, version: 1.0.0, alias: spaced, condition: "absent, second"}
        - {name: sub, version: 1.0.0, alias: one-false-tag, tags: [front, odd, absent]}
        - {name: sub, version: 1.0.0, alias: one-true-tag, tags: [front, back]}
        - {name: sub, version: 1.0.0, alias: beats-tags, tags: [front], condition: beats-tags.enabled}
        - {name: sub, version: 1.0.0, alias: not-enabled, enabled: false}
        - {name: mismatched, version: ^2, alias: ignored}
        - {name: versionless, condition: second}
    charts:
      sub-1.0.0.tgz: {sub/Chart.yaml: "{name: sub, version: 1.0.0}", sub/values.yaml: "optional: off"}
      mismatched: {Chart.yaml: "{name: mismatched, version: 1.0.0}"}
      versionless: {Chart.yaml: "name: versionless"}
      unlisted: {Chart.yaml: "name: unlisted"}

nested-requirements:
  values: "{first: {leaf: {enabled: false}}, plain: {middle: {leaf: {enabled: false}}}, leaf: {enabled: false}}"
  chart:
    Chart.yaml: "name: root"
    templates: {a.yaml: "kind: A"}
    requirements.yaml: "dependencies: [{name: middle, version: '*', alias: first}, {name: middle, version: 1.x, alias: second}]"
    charts:
      middle: &middle
        Chart.yaml: "{name: middle, version: 1.2.3}"
        values.yaml: "tags: {extra: false}"
        requirements.yaml: |
          dependencies:
            - {name: leaf, version: ~0.1, condition: leaf.enabled, import-values: [shared]}
            - {name: leaf, version: ~0.1, alias: tagged, tags: [extra]}
        charts: {leaf: {Chart.yaml: "{name: leaf, version: 0.1.5}", values.yaml: "exports: {shared: {from: leaf}}"}}
      plain: {Chart.yaml: "name: plain", charts: {middle: *middle}}
      faulty: {Chart.yaml: "name: faulty", requirements.yaml: "dependencies: 1"}

imports:
  values: "{db: {settings: {port: 1}}, unused: {enabled: false}}"
  chart:
    Chart.yaml: "name: importing"
    values.yaml: "{copy: {of: {port: 2, own: yes}}, db: {settings: {host: parent}}, nothing: ~, global: {g: 1}}"
    templates: {a.yaml: "kind: A"}
    requirements.yaml: |
      dependencies:
        - name: sub
          version: ">=1.0.0, <2"
          alias: db
          import-values:
            - data
            - missing
            - {child: settings, parent: copy.of}
            - {child: later, parent: copy.of}
            - {child: later, parent: .}
            - {child: settings.port, parent: scalar}
        - {name: unused, version: 1.0.0, condition: unused.enabled, import-values: [data]}
    charts:
      sub:
        Chart.yaml: "{name: sub, version: 1.5.0}"
        values.yaml: "{exports: {data: {top: 1e3}}, settings: {port: 3, host: child}, later: {port: 4, more: 'y'}}"
      unused: {Chart.yaml: "{name: unused, version: 1.0.0}", values.yaml: "exports: {data: {never: 1}}"}

missing-subchart:
  says: "requirements.yaml:2: the subchart `absent` is required but missing"
  chart: {Chart.yaml: "name: a", requirements.yaml: "dependencies:\n- name: absent"}

bad-alias:
  says: "requirements.yaml:3: `alias` may hold only"
  chart:
    Chart.yaml: "name: a"
    requirements.yaml: "dependencies:\n- name: sub\n  alias: ../b"
    charts: {sub: {Chart.yaml: "name: sub"}}

scalar-for-a-subchart:
  says: "type mismatch on sub"
  values: "sub: 1"
  chart: {Chart.yaml: "name: a", requirements.yaml: "# none", charts: {sub: {Chart.yaml: "name: sub"}}}

helm-3-subchart:
  says: "charts/sub.tgz/Chart.yaml:2: `apiVersion` must be v1"
  chart: {Chart.yaml: "name: a", charts: {sub.tgz: {sub/Chart.yaml: "name: sub\napiVersion: v2"}}}

list-for-a-string:
  says: "Chart.yaml:2: `tags` has a list where Helm needs a string"
  chart: {Chart.yaml: "name: a\ntags: [a]"}

stray-file:
  says: "charts/README.md: it has no Chart.yaml"
  chart: {Chart.yaml: "name: a", charts: {README.md: x}}

not-an-archive:
  says: "charts/sub.tgz: it is not a tar archive"
  chart: {Chart.yaml: "name: a", charts: {sub.tgz: "version https://git-lfs.example.test/spec/v1"}}

entry-outside:
  says: "charts/sub.tgz: the entry \"sub/../../x\" leaves"
  chart: {Chart.yaml: "name: a", charts: {sub.tgz: {sub/Chart.yaml: "name: sub", sub/../../x: x}}}

double-star:
  says: ".helmignore:2: Helm does not take `**`"
  chart: {Chart.yaml: "name: a", .helmignore: "a\n**/b"}

malformed-pattern:
  says: ".helmignore:1: the pattern is malformed"
  chart: {Chart.yaml: "name: a", .helmignore: "*[a"}

negation:
  says: ".helmignore: it leaves out Chart.yaml"
  chart: {Chart.yaml: "name: a", .helmignore: "!keep.txt"}

looping-link:
  says: "is a link looping?"
  chart: {Chart.yaml: "name: a", again: -> .}

infinite-value:
  says: "`data.values.a` is not a finite number"
  values: "a: .inf"
  chart: {Chart.yaml: "name: a"}
