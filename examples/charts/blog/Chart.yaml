apiVersion: v1
name: blog
version: 0.1.0
description: A one-page site with a release test
