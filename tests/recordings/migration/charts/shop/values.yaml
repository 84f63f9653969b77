motd: none
clusterIP: ""
conf:
  workers: 1
  gone: 1
  unset: null
