image: postgres:16
port: 5432
storage: 1Gi
password: ""
