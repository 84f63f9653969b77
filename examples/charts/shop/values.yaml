image: registry.example.com/shop:1.0
replicas: 3
port: 8080
database: example-database
