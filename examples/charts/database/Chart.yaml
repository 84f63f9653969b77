apiVersion: v1
name: database
version: 0.1.0
description: PostgreSQL with a volume
