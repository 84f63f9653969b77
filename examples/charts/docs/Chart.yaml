apiVersion: v1
name: docs
version: 0.1.0
description: A one-page site served from a chart file
